"""What distilgpt2 and gpt2 write after a few lines in one format, checked by plain sampling.

python -m experiments.hf_formats --out_dir=runs/hf
"""

import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from experiments import markdown, program
from lamfa_jax import Result, load_result

PROMPTS = {
    "times": "09:41 17:05 23:58 06:30 12:17 20:44 03:09 14:52",
    "dates": "2019-03-14 2004-11-02 1998-07-25 2013-01-30 2008-09-09 2016-12-21 "
    "2001-05-17 2011-08-06",
    "versions": "v1.4.2 v2.0.11 v0.9.7 v3.12.0 v1.8.5 v4.2.1 v2.7.3 v0.3.14",
    "prices": "$4.99 $12.50 $7.25 $130.00 $0.89 $58.75 $21.40 $9.10",
}
_BATCH = 100
_MOST_TOKENS = 24


def plain_samples(model_name: str, prompt: str, count: int) -> list[str | None]:
    """Next lines from the whole vocabulary, by transformers alone. None if one never ends."""
    import transformers

    transformers.set_seed(0)
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(model_name)
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(model_name, use_safetensors=True)
    inputs, lines = tokenizer(prompt, return_tensors="pt"), []
    unpruned = {"do_sample": True, "top_k": 0, "top_p": 1.0, "temperature": 1.0}
    until = {"max_new_tokens": _MOST_TOKENS, "stop_strings": "\n", "tokenizer": tokenizer}
    for start in range(0, count, _BATCH):
        size, pad = min(_BATCH, count - start), tokenizer.eos_token_id
        rows = model.generate(
            **inputs, **unpruned, **until, num_return_sequences=size, pad_token_id=pad
        )
        for text in tokenizer.batch_decode(rows[:, inputs.input_ids.shape[1] :]):
            line, ended, _ = text.replace(tokenizer.eos_token, "\n").partition("\n")
            lines.append(line if ended else None)
    return lines


def measure(model: str, name: str, out_dir: Path, samples: int, seed: int) -> list[object]:
    prompt = "".join(line + "\n" for line in PROMPTS[name].split())
    folder = out_dir / f"{Path(model).name}-{name}"
    flags = f"--hf_model={model}", f"--prompt={prompt}", f"--out_dir={folder}", f"--seed={seed}"
    cost = program.cost_of_lamfa("extract", *flags)
    file = out_dir / f"{folder.name}-{samples}-samples.json"
    if not file.exists():
        file.write_text(json.dumps(plain_samples(model, prompt, samples)), "utf-8")
    lines, result = json.loads(file.read_text("utf-8")), load_result(folder)
    assert isinstance(result, Result)
    regex = "(?!)" if result.regex is None else result.regex
    covered = sum(line is not None and bool(re.fullmatch(regex, line)) for line in lines)
    shares = f"{covered / len(lines):.1%}", f"{result.fit.coverage:.1%}"
    return [Path(model).name, name, f"`{regex}`", result.dfa.num_states, *shares, *cost]


def main(args: Sequence[str]) -> None:
    parser = program.parser(__doc__)
    program.add_list(parser, "--formats", PROMPTS)
    add = parser.add_argument
    add("--models", type=program.listed, default="distilbert/distilgpt2", help="Names on the hub.")
    add("--out_dir", type=Path, default="runs/hf", help="Gets the results and the plain samples.")
    add("--samples", type=program.at_least(1), default=1_000, help="From the unpruned model.")
    add("--seed", type=program.at_least(0), default=0, help="Of the extraction.")
    flags = parser.parse_args(args)
    settings = flags.out_dir, flags.samples, flags.seed
    rows = (measure(model, name, *settings) for model in flags.models for name in flags.formats)
    columns = ["model", "format", "regex", "states", "covers", "reported", *program.COSTS]
    markdown.show("Formats", columns, rows)


if __name__ == "__main__":
    sys.exit(program.run(main, sys.argv[1:]))
