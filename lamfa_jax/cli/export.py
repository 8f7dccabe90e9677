"""`lamfa export`: a saved automaton in another tool's format."""

import dataclasses
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from absl import flags

from lamfa_jax.automata.aalpy_dot import to_aalpy_dot
from lamfa_jax.automata.att import to_att
from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.regex import to_regex
from lamfa_jax.cli import flag_groups, output
from lamfa_jax.report.render import to_svg
from lamfa_jax.results import atomic, storage
from lamfa_jax.results.sources import load_automaton

FORMATS = ("dot", "svg", "json", "att", "regex")
_WITH_PROBABILITIES = ("json", "att")
USAGE = """Writes a saved automaton as DOT, SVG, JSON, AT&T text or a regex.

usage: lamfa export AUTOMATON [FLAGS]

example: lamfa export runs/div3 --out=div3.dot

An AUTOMATON is a result's folder, an automaton's JSON, AT&T text or AALpy's DOT."""


@dataclasses.dataclass(frozen=True)
class _Options:
    format: str | None = None
    out: str | None = None
    overwrite: bool = False
    probabilities: bool = False


_FLAGS = flag_groups.Group(
    "Flags",
    _Options,
    {
        "format": f"One of {', '.join(FORMATS)}. By default, the suffix of --out.",
        "out": "The file to write. By default, standard output.",
        "overwrite": "Replace that file if it exists.",
        "probabilities": "Write the probabilistic automaton, as json or att.",
    },
)
GROUPS = (_FLAGS,)


def run(values: flags.FlagValues, paths: Sequence[str]) -> int:
    """Writes one automaton in one format, in UTF-8 whatever the locale."""
    if len(paths) != 1:
        raise ValueError(f"expected one automaton, not {len(paths)}; name the output with --out")
    options = _FLAGS.build(values)
    content = _render(paths[0], _format(options), options.probabilities)
    if options.out is None:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
    else:
        out = Path(os.path.expanduser(options.out))
        _check_free(out, output.inputs(values, paths), options.overwrite)
        atomic.write_file(out, content)
    return 0


def _format(options: _Options) -> str:
    name = (options.format or Path(options.out or "").suffix.removeprefix(".")).lower()
    if name not in FORMATS:
        problem = f"unknown format {name!r}" if options.format else "--format is missing"
        raise ValueError(f"{problem}; choose from {', '.join(FORMATS)}")
    if options.probabilities and name not in _WITH_PROBABILITIES:
        raise ValueError(f"--probabilities needs the format {' or '.join(_WITH_PROBABILITIES)}")
    return name


def _render(path: str, name: str, probabilities: bool) -> bytes:
    loaded = load_automaton(path)
    automaton = loaded.pdfa if probabilities else loaded.dfa
    if automaton is None:
        raise ValueError(f"{path} gives no probabilities; a language model's result does")
    if name == "json":
        return storage.automaton_json(automaton)
    if name == "att":
        return to_att(automaton).encode()
    return {"dot": to_aalpy_dot, "svg": to_svg, "regex": _regex_line}[name](loaded.dfa).encode()


def _regex_line(dfa: DFA) -> str:
    regex = to_regex(dfa)
    if regex.pattern is None:
        raise ValueError(f"{regex.reason}; the other formats have no such limit")
    if regex.reason:
        print(f"lamfa: note: {regex.reason}", file=sys.stderr)
    return regex.pattern + "\n"


def _check_free(out: Path, inputs: storage.Inputs, overwrite: bool) -> None:
    if not out.is_file():
        return
    if any(os.path.samestat(read, out.stat()) for read in inputs.values()):
        raise ValueError(f"--out would overwrite {out}, which is the input")
    target = out.resolve()
    if target.name in storage.earlier_files(target.parent):
        raise ValueError(f"--out would overwrite {out}, which is part of a saved result")
    if not overwrite:
        raise ValueError(f"{out} exists; give --overwrite to replace it")
