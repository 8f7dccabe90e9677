"""The figures of "Recovering Knowledge by Hardening Language Models" (anonymous submission).

Where we depart from it:
- It does not say how it measured the OOD valid rate, in what unit it gives cross-entropy, or
  whether it kept the empty string. `measures` is our reading, and we drop the empty string.
- Nor does it give its constants; ours are the defaults of `PaperOptions`. We score `kmeans` and
  `lamfa` as they are returned: determinized, with outputs fitted to the network.
- Our data is a new draw, and our parameter counts include the output layer.
- On mdY with GPT-tiny, our `kmeans` and `lamfa` are far below the published ones. After AdamW its
  last layer holds little but the next step; after the paper's SGD they come within 3 points.
- With the loss as a mean over tokens, 500 epochs of its SGD leave the networks of alter, and the
  LSTM of mdY, nearly untrained, unlike the published ones.
"""

import dataclasses

# Valid % and cross-entropy, and for an automaton its clusters.
_RESULTS = """
language model     network      k-means         LaMFA           OOD network  OOD LaMFA
alter    lstm      98.33  3.80  90.46  3.84 10  99.33  3.78  3  96.26  5.14  99.75  5.27
alter    gpt_tiny  98.51  5.27  98.76  5.29 10    100  3.92  3  50.00  9.99    100  6.93
alter    gpt_nano  99.41  4.26  99.50  4.23 10    100  4.00  3  98.92  6.48    100  6.40
mdY      lstm      92.91 10.97  86.62  11.6 72  90.00 11.66 41  93.15 10.85  98.06 11.11
mdY      gpt_tiny  99.82 10.80  99.19 11.28 55  99.82 11.19 15  99.95 10.74    100 11.09
mdY      gpt_nano  99.94 10.73  94.12 10.92 56  96.39 10.91 24  99.95 10.71    100 10.67
end0     lstm      99.92  4.12    100  4.12  5    100  4.12  3  99.84 13.57    100 13.61
end0     gpt_tiny  99.96  4.10  99.79  4.11 39    100  4.11 33  99.97 13.68    100 13.90
end0     gpt_nano  99.96  4.11    100  4.15 60    100  4.14 47  99.97 13.60    100 13.79
parity0  lstm      53.37  5.23  53.82  4.86  5  53.37  4.87  2  50.94 16.83  47.37 16.72
parity0  gpt_tiny  70.40  4.39  70.29  4.44 65  70.44  4.43 45  50.52 21.89  52.02 32.15
parity0  gpt_nano  98.05  4.02  98.31  4.48 74    100  4.67  3  64.52 47.12    100 21.19
div3     lstm      41.25  6.08  42.21  6.01 12  42.68  6.00  7  34.86 24.87  32.55 24.30
div3     gpt_tiny  56.07  5.68  56.40  5.72 39  57.17  5.72 34  30.70 30.59  32.56 41.59
div3     gpt_nano  85.43  5.28  84.42  5.46 96  85.05  5.42 77  32.11 31.44  36.66 42.09
"""
EXACT = {("alter", "gpt_tiny"), ("alter", "gpt_nano"), ("end0", "lstm")}  # By LaMFA.
PARAMETERS = {"lstm": "0.50K", "gpt_tiny": "0.68K or 1.09K", "gpt_nano": "86.16K"}
SAMPLING = {"lstm": 0.0387, "gpt_tiny": 2.0277, "gpt_nano": 11.2458}  # Seconds a sample, on a GPU.


@dataclasses.dataclass(frozen=True)
class Figures:
    """The fields of `Scores`, and the clusters. None is a figure that the paper does not give."""

    valid: float | None = None
    cross_entropy: float | None = None
    valid_ood: float | None = None
    cross_entropy_ood: float | None = None
    clusters: int | None = None


def _read(line: str) -> dict[tuple[str, str, str], Figures]:
    language, model, *texts = line.split()
    x = list(map(float, texts))
    return {
        (language, model, "network"): Figures(x[0], x[1], x[8], x[9]),
        (language, model, "kmeans"): Figures(x[2], x[3], clusters=int(x[4])),
        (language, model, "lamfa"): Figures(x[5], x[6], x[10], x[11], int(x[7])),
    }


_FIGURES = {k: v for line in _RESULTS.strip().splitlines()[1:] for k, v in _read(line).items()}
CELLS = tuple(dict.fromkeys(key[:2] for key in _FIGURES))  # (language, model)


def figures(language: str, model: str, part: str) -> Figures:
    """What stands beside one of our parts. For our own method, that is the paper's LaMFA."""
    part = "lamfa" if part in ("auto", "faithful") else part
    return _FIGURES.get((language, model, part), Figures())
