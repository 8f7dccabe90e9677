"""The result for a language model that answers prompts: a format, and the answers outside it."""

import dataclasses
from collections.abc import Iterator, Sequence

from lamfa_jax.results.result import Result
from lamfa_jax.results.summary import Row, counted, first_rows, percent

_SHOWN, _SHOWN_PROMPTS, _SHOWN_CHARACTERS = 5, 10, 100


@dataclasses.dataclass(frozen=True)
class Answer:
    text: str
    probability: float  # Estimated, over all prompts.
    ended: bool  # If not, the answer only begins so.

    def describe(self) -> str:
        more = len(self.text) > _SHOWN_CHARACTERS or not self.ended
        return f"{self.text[:_SHOWN_CHARACTERS]!r}{'...' * more}"


@dataclasses.dataclass(frozen=True)
class PromptShare:
    """How many of the answers to one prompt keep to the rule."""

    prompt: str  # In a chat, the user's last turn.
    conformance: float
    interval: tuple[float, float]  # With 95% confidence.


def prompt_rows(shares: Sequence[PromptShare]) -> Iterator[Row]:
    """If there are several: the worst first."""
    texts = [
        f"{percent(x.conformance)} ({' to '.join(map(percent, x.interval))}) for "
        f"{'...' * (len(x.prompt) > 60)}{x.prompt[-60:]!r}"
        for x in sorted(shares, key=lambda share: share.conformance)
    ]
    yield from first_rows("prompts", texts * (len(texts) > 1), _SHOWN_PROMPTS)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Answers:
    coverage: float  # The share that was asked for. `Result.fit.coverage` is the one measured...
    interval: tuple[float, float]  # ...and this, with 95% confidence.
    typical: tuple[Answer, ...]  # Likeliest first, like the next.
    outside: tuple[Answer, ...]
    by_prompt: tuple[PromptShare, ...]  # Empty if no format was tried on fresh answers.
    decoding: str


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class AnswersResult(Result):
    """If the answers have no format, `regex` is None and `dfa` accepts nothing."""

    answers: Answers

    def _fault_rows(self) -> Iterator[Row]:
        yield from first_rows(
            "typical", [x.describe() for x in self.answers.typical[:_SHOWN]], _SHOWN
        )
        if self.regex is not None and not self.answers.by_prompt:
            yield "covers", f"{percent(self.fit.coverage)} of the answers that it was learned from"
        elif self.regex is not None:
            interval = " to ".join(map(percent, self.answers.interval))
            covers = f"{percent(self.fit.coverage)} of fresh answers"
            yield "covers", f"{covers} ({interval} with 95% confidence)"
        outside = [f"{x.describe()} (p = {x.probability:.2g})" for x in self.answers.outside]
        yield from first_rows("outside", outside, _SHOWN)

    def detail_rows(self) -> Iterator[Row]:
        yield from prompt_rows(self.answers.by_prompt)
        if self.stop_reason != "converged":
            yield "stopped", "time_limit: fewer answers were sampled, so a longer run may do better"
        yield from (("note", note) for note in self.notes)
        stop = f"{self.settings.stop!r} or " * bool(self.settings.stop)
        yield "decoding", f"{self.answers.decoding}; an answer ends at {stop}an end token"
        yield "time", f"{self.seconds:.1f} s and {counted(self.model_calls, 'model call')}"
