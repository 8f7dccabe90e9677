"""`lamfa export`: a saved automaton in another tool's format."""

import dataclasses
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from absl import flags

from lamfa_jax.automata.aalpy_dot import to_aalpy_dot
from lamfa_jax.automata.att import to_att
from lamfa_jax.automata.regex import to_regex
from lamfa_jax.automata.regex.dialects import DIALECTS, to_dialect
from lamfa_jax.cli import flag_groups, output
from lamfa_jax.report.render import to_svg
from lamfa_jax.results import atomic, storage
from lamfa_jax.results.sources import Loaded, load_automaton

FORMATS = ("dot", "svg", "json", "att", "regex", "gbnf")
_WITH_PROBABILITIES = ("json", "att")
USAGE = """Writes a saved automaton as DOT, SVG, JSON, AT&T text, a regex or GBNF.

usage: lamfa export AUTOMATON [FLAGS]

example: lamfa export runs/div3 --out=div3.dot
         lamfa export runs/div3 --dialect=javascript --anchored

An AUTOMATON is a result's folder, an automaton's JSON, AT&T text or AALpy's DOT."""


@dataclasses.dataclass(frozen=True)
class _Options:
    format: str | None = None
    dialect: str | None = None
    anchored: bool = False
    out: str | None = None
    overwrite: bool = False
    probabilities: bool = False


_FLAGS = flag_groups.Group(
    "Flags",
    _Options,
    {
        "format": f"One of {', '.join(FORMATS)}. By default, the suffix of --out.",
        "dialect": f"Write the regex for one of {', '.join(DIALECTS)}. JavaScript's takes the "
        "flag u.",
        "anchored": "Anchor the regex at both ends, for a search. Constrained decoders need none.",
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
    content = _render(paths[0], _format(options), options)
    if options.out is None:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
    else:
        out = Path(os.path.expanduser(options.out))
        _check_free(out, output.inputs(values, paths), options.overwrite)
        atomic.write_file(out, content)
    return 0


def _format(options: _Options) -> str:
    suffix = Path(options.out or "").suffix.removeprefix(".").lower()
    for_regex = options.dialect is not None or options.anchored
    name = (options.format or ("regex" if for_regex and suffix not in FORMATS else suffix)).lower()
    if name not in FORMATS:
        problem = f"unknown format {name!r}" if options.format else "--format is missing"
        raise ValueError(f"{problem}; choose from {', '.join(FORMATS)}")
    if options.probabilities and name not in _WITH_PROBABILITIES:
        raise ValueError(f"--probabilities needs the format {' or '.join(_WITH_PROBABILITIES)}")
    fitting = ("regex", "gbnf") if (options.dialect or "gbnf").lower() == "gbnf" else ("regex",)
    if for_regex and name not in fitting:
        flag = "--anchored" if options.dialect is None else f"--dialect={options.dialect}"
        raise ValueError(f"{flag} does not go with the format {name}")
    return name


def _render(path: str, name: str, options: _Options) -> bytes:
    loaded = load_automaton(path)
    automaton = loaded.pdfa if options.probabilities else loaded.dfa
    if automaton is None:
        raise ValueError(f"{path} gives no probabilities; a language model's result does")
    if name == "json":
        return storage.automaton_json(automaton)
    if name == "att":
        return to_att(automaton).encode()
    if name in ("dot", "svg"):
        return {"dot": to_aalpy_dot, "svg": to_svg}[name](loaded.dfa).encode()
    dialect = options.dialect or ("gbnf" if name == "gbnf" else "python")
    return _regex_line(loaded, dialect.lower(), options.anchored).encode()


def _regex_line(loaded: Loaded, dialect: str, anchored: bool) -> str:
    saved = loaded.regex
    if saved and saved.pattern is None and not loaded.dfa.num_states:
        raise ValueError(f"the result has no regex: {saved.reason}")
    regex = to_regex(loaded.dfa) if saved is None or saved.pattern is None else saved
    if regex.pattern is None:
        raise ValueError(f"{regex.reason}; the other formats have no such limit")
    if regex.reason:
        print(f"lamfa: note: {regex.reason}", file=sys.stderr)
    return to_dialect(regex.pattern, dialect, anchored=anchored) + "\n"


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
