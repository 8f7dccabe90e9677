"""The formats of SmolLM2's and GPT-2's answers, checked against strings and against `generate`.

python -m experiments.hf_formats --tables=formats --out_dir=runs/hf
python -m experiments.hf_formats --tables=generate --formats=version,json --temperature=0.7
"""

import argparse
import copy
import json
import math
import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from experiments import markdown, program
from experiments.hf_prompts import HELD_OUT, TASKS
from lamfa_jax import audit, extract_dfa, from_hf, load_result

MODELS = {"smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct", "gpt2": "openai-community/gpt2"}
_LONGEST = 120
_BATCH, _MOST_TOKENS = 64, 24
_Z = 1.96


def by_command(model: str, name: str, flags: argparse.Namespace) -> list[object]:
    task, folder = TASKS[name], flags.out_dir / f"{model}-{name}"
    flags.out_dir.mkdir(parents=True, exist_ok=True)
    (talk := folder.with_suffix(".json")).write_text(json.dumps(task.messages()), "utf-8")
    asked = f"--prompt={task.plain()}" if model == "gpt2" else f"--messages={talk}"
    given = [f"--{key}={value}" for key, value in _decoding(flags).items()]
    given += [f"--hf_model={MODELS[model]}", asked, f"--out_dir={folder}", f"--seed={flags.seed}"]
    cost = program.cost_of_lamfa("extract", *given)
    result: Any = load_result(folder)
    regex = "(?!)" if result.regex is None else result.regex
    wrong = [
        x
        for x in (*task.inside, *task.outside)
        if bool(re.fullmatch(regex, x)) != (x in task.inside)
    ]
    covers = "" if result.regex is None else f"{result.fit.coverage:.1%}"
    shown = "no format" if result.regex is None else f"`{regex}`"
    verdict = "right" if not wrong and len(regex) <= _LONGEST else f"wrong on {wrong}"
    return [model, name + " (held out)" * (name in HELD_OUT), shown, covers, verdict, *cost]


def generated(
    model: Any, tokenizer: Any, text: str, count: int, settings: dict[str, Any], *, cached: bool
) -> tuple[list[str | None], float]:
    """Answers by transformers alone, None where one does not end, and the seconds for each.

    If `cached`, the prompt is read once, and its keys and values copied to each row.
    """
    import torch

    began, answers = time.perf_counter(), list[str | None]()
    ids, end = torch.tensor([tokenizer.encode(text)]), tokenizer.eos_token_id
    with torch.no_grad():
        past = model(ids[:, :-1], use_cache=True) if cached else None
    for _ in range(math.ceil(count / _BATCH)):
        rows, more = ids.expand(_BATCH, -1), {}
        if past is not None:
            name = "cache" if "cache" in past else "past_key_values"
            more[name] = copy.deepcopy(past[name])
            more[name].batch_repeat_interleave(_BATCH)
        whole = model.generate(
            rows, attention_mask=torch.ones_like(rows), pad_token_id=end, **settings, **more
        )
        for row in whole[:, ids.shape[1] :].tolist():
            answer = tokenizer.decode(row, skip_special_tokens=True)
            if "stop_strings" in settings:
                answer, stopped, _ = answer.removeprefix(" ").partition("\n")
                row += [end] * bool(stopped)
            answers.append(answer if end in row else None)
    return answers, (time.perf_counter() - began) / len(answers)


def beside_generate(model_name: str, name: str, flags: argparse.Namespace) -> list[object]:
    """The time of `generate` is that of one answer, times the answers that ±1 point takes."""
    import transformers

    transformers.set_seed(flags.seed)
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(MODELS[model_name])
    model = transformers.AutoModelForCausalLM.from_pretrained(MODELS[model_name], dtype="float32")
    task, decoding = TASKS[name], _decoding(flags)
    settings = {"do_sample": True, "top_k": 0, "max_new_tokens": _MOST_TOKENS} | decoding
    if model_name == "gpt2":  # `generate` would take a closing space for a whole token.
        asked: dict[str, Any] = {"prompt": task.plain()}
        text, settings = (
            task.plain().rstrip(),
            settings | {"stop_strings": "\n", "tokenizer": tokenizer},
        )
    else:
        asked = {"messages": task.messages()}
        text = tokenizer.apply_chat_template(
            task.messages(), tokenize=False, add_generation_prompt=True
        )
    result = extract_dfa(*from_hf(model, tokenizer, **asked, **decoding), seed=flags.seed)
    if result.regex is None:
        return [model_name, name, "no format", *[""] * 5]
    began = time.perf_counter()
    found = audit(
        *from_hf(model, tokenizer, **asked, **decoding), result.regex, seed=flags.seed + 1
    )
    ours = time.perf_counter() - began
    answers, cached = generated(model, tokenizer, text, flags.samples, settings, cached=True)
    _, plain = generated(model, tokenizer, text, _BATCH, settings, cached=False)
    share = sum(x is not None and bool(re.fullmatch(result.regex, x)) for x in answers) / len(
        answers
    )
    variance = found.conformance * (1 - found.conformance)
    needed = max(variance * (_Z / 0.01) ** 2, 3 / 0.01)  # By the rule of three, if none breaks it.
    low, high = found.conformance_interval
    return [
        *(model_name, name, f"{result.fit.coverage:.1%}"),
        f"{found.conformance:.1%} ({low:.1%} to {high:.1%})",
        f"{share:.1%} ± {_Z * math.sqrt(variance / len(answers)):.1%}",
        *(f"{seconds:.0f}" for seconds in (ours, needed * plain, needed * cached)),
    ]


def _decoding(flags: argparse.Namespace) -> dict[str, Any]:
    given = {name: getattr(flags, name) for name in ("temperature", "top_k", "top_p")}
    return {name: value for name, value in given.items() if value is not None}


def main(args: Sequence[str]) -> None:
    parser = program.parser(__doc__, ("formats", "generate"))
    program.add_list(parser, "--formats", TASKS)
    program.add_list(parser, "--models", MODELS)
    add = parser.add_argument
    add("--out_dir", type=Path, default="runs/hf", help="Gets the results.")
    add("--samples", type=program.at_least(1), default=512, help="From `generate`.")
    add("--seed", type=program.at_least(0), default=0)
    for name, kind in (("temperature", float), ("top_k", int), ("top_p", float)):
        add(f"--{name}", type=kind)
    flags = parser.parse_args(args)
    cases = [(model, name, flags) for model in flags.models for name in flags.formats]
    if "formats" in flags.tables:
        columns = ["model", "format", "regex", "covers", "strings", *program.COSTS]
        markdown.show("Formats", columns, (by_command(*case) for case in cases))
    if "generate" in flags.tables:
        columns = ["model", "format", "coverage", "audit", "generate"]
        columns += ["audit s", "generate s", "with a cached prompt"]
        markdown.show("Beside generate", columns, (beside_generate(*case) for case in cases))


if __name__ == "__main__":
    sys.exit(program.run(main, sys.argv[1:]))
