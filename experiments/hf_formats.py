"""What distilgpt2 and gpt2 write after a few lines in one format, checked by plain sampling.

python -m experiments.hf_formats --out_dir=runs/hf
"""

import dataclasses
import inspect
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lamfa_jax.cli import flag_groups
from lamfa_jax.results.result import Result
from lamfa_jax.results.sources import load_result

PROMPTS = {
    "times": "09:41 17:05 23:58 06:30 12:17 20:44 03:09 14:52",
    "dates": "2019-03-14 2004-11-02 1998-07-25 2013-01-30 2008-09-09 2016-12-21 "
    "2001-05-17 2011-08-06",
    "versions": "v1.4.2 v2.0.11 v0.9.7 v3.12.0 v1.8.5 v4.2.1 v2.7.3 v0.3.14",
    "prices": "$4.99 $12.50 $7.25 $130.00 $0.89 $58.75 $21.40 $9.10",
}
_BATCH = 100
_MOST_TOKENS = 24


@dataclasses.dataclass(frozen=True)
class Settings:
    out_dir: str = "runs/hf"
    models: str = "distilbert/distilgpt2"
    formats: str = ",".join(PROMPTS)
    samples: int = 1_000
    seed: int = 0


FLAGS = flag_groups.Group(
    "Benchmark",
    Settings,
    {
        "out_dir": "Gets one result for each model and format, and the plain samples.",
        "models": "Names on the hub, with commas between them.",
        "formats": "Which prompts to use.",
        "samples": "Lines to draw from the unpruned model.",
        "seed": "Of the extraction.",
    },
)


def prompt_for(name: str) -> str:
    return "".join(line + "\n" for line in PROMPTS[name].split())


def plain_samples(model_name: str, prompt: str, count: int) -> list[str | None]:
    """Next lines from the whole vocabulary, by transformers alone. None if one never ends."""
    import torch
    import transformers

    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(model_name)
    model = transformers.AutoModelForCausalLM.from_pretrained(model_name, use_safetensors=True)
    past = "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"
    torch.manual_seed(0)
    lines: list[str | None] = []
    for start in range(0, count, _BATCH):
        rows: list[list[int]] = [[] for _ in range(min(_BATCH, count - start))]
        with torch.no_grad():
            cache = transformers.DynamicCache()
            output = model(torch.tensor([tokenizer.encode(prompt)]), **{past: cache})
            logits = output.logits[:, -1].expand(len(rows), -1)
            cache.batch_repeat_interleave(len(rows))
            for _ in range(_MOST_TOKENS):
                drawn = torch.multinomial(logits.softmax(-1), 1)
                going = []
                for index, (row, token) in enumerate(zip(rows, drawn[:, 0].tolist(), strict=True)):
                    row.append(token)
                    text = tokenizer.decode(row).replace(tokenizer.eos_token, "\n")
                    if "\n" in text:
                        lines.append(text.partition("\n")[0])
                    else:
                        going.append(index)
                if not (rows := [rows[index] for index in going]):
                    break
                cache.batch_select_indices(torch.tensor(going))
                logits = model(drawn[going], **{past: cache}).logits[:, -1]
        lines += [None] * len(rows)
    return lines


def timed_extraction(model: str, prompt: str, folder: Path, seed: int) -> str:
    """Runs the command in a process of its own, and says what that cost."""
    flags = [f"--hf_model={model}", f"--prompt={prompt}", f"--out_dir={folder}", f"--seed={seed}"]
    program = "import sys; from lamfa_jax.cli.main import main; sys.exit(main())"
    start = time.monotonic()
    command = [sys.executable, "-c", program, "extract", *flags]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"lamfa extract failed on {folder.name}")
    wall, cpu = time.monotonic() - start, usage.ru_utime + usage.ru_stime
    return f"{wall:.0f} s ({cpu:.0f} s of CPU) | {usage.ru_maxrss * 1024 / 1e9:.1f} GB"


def main(args: Sequence[str]) -> None:
    if "--help" in args:
        print(__doc__, flag_groups.describe([FLAGS]))
        return
    settings = FLAGS.build(flag_groups.parse([FLAGS], args))
    if unknown := set(settings.formats.split(",")) - set(PROMPTS):
        raise SystemExit(f"unknown format {min(unknown)!r}; choose from {', '.join(PROMPTS)}")
    out_dir = Path(settings.out_dir)
    runs = [
        (model, name, out_dir / f"{Path(model).name}-{name}")
        for model in settings.models.split(",")
        for name in settings.formats.split(",")
    ]
    # A child's peak memory starts from its parent's, so these come before any model is loaded.
    costs = [timed_extraction(m, prompt_for(name), f, settings.seed) for m, name, f in runs]
    print("| Model | Format | Regex | States | Covers | Reported | Time | Memory |")
    print("| --- " * 8 + "|")
    for (model, name, folder), cost in zip(runs, costs, strict=True):
        file = out_dir / f"{folder.name}-{settings.samples}-samples.json"
        if not file.exists():
            lines = plain_samples(model, prompt_for(name), settings.samples)
            file.write_text(json.dumps(lines), "utf-8")
        lines, result = json.loads(file.read_text("utf-8")), load_result(folder)
        assert isinstance(result, Result)
        pattern = re.compile("(?!)" if result.regex is None else result.regex)
        covered = sum(line is not None and bool(pattern.fullmatch(line)) for line in lines)
        regex = pattern.pattern.replace("|", "\\|")
        print(
            f"| {Path(model).name} | {name} | `{regex}` | {result.dfa.num_states} "
            f"| {covered / len(lines):.1%} | {result.fit.coverage:.1%} | {cost} |"
        )


if __name__ == "__main__":
    main(sys.argv[1:])
