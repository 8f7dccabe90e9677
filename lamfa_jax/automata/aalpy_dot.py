"""DFAs in the DOT dialect of AALpy and LearnLib: one edge a symbol, and `__start0` first."""

import re
from collections.abc import Collection

import numpy as np

from lamfa_jax.automata.dfa import DFA

MAX_TOTAL_EDGES = 1_000_000
_START = "__start0"
_OPENING = re.compile(
    r"((?:\s|//[^\n]*|/\*.*?\*/|^#[^\n]*)*+)(?:strict\s+)?(?:di)?graph\b", re.I | re.M | re.S
)
_BARE_BACKSLASH = re.compile(r'(label="[^"\n]*?(?<!\\)\\)(?="\];?[ \t]*$)', re.M)
_ESCAPE = re.compile(r"\\[\\n]|&quot;|&amp;|&#([0-9]{1,7});")
# AALpy ends a label at any quotation mark, so that is an entity, which Graphviz reads too.
_ESCAPED = {'"': "&quot;", "&": "&amp;", "\\": "\\\\", "\n": "\\n"}
_UNESCAPED = {escape: char for char, escape in _ESCAPED.items()}
_STACK_LABEL = re.compile(r".+ / (push|pop)?\(.*\)")
_OUTPUT_LABEL = re.compile(r".+/.+|(.+:)?[01]\.[0-9e-]+")


def to_aalpy_dot(dfa: DFA) -> str:
    """Every state and edge, the rejecting sink's too, since AALpy wants a total table.

    Past a million edges, those into the sink are left out, as they are then nearly all there is.
    Raises ValueError if AALpy would fail on a symbol, or take two for one.
    """
    labels = ["".join(map(_escape, symbol)) for symbol in dfa.symbols]
    read_as: dict[str | int | None, str] = {}
    for symbol, label in zip(dfa.symbols, labels, strict=True):
        name = _as_aalpy_reads(label)
        if name is None or read_as.setdefault(name, symbol) != symbol:
            problem = "read" if name is None else f"tell {read_as[name]!r} from"
            raise ValueError(f"AALpy cannot {problem} {symbol!r} in DOT; use att, json or svg")
    lines = ["digraph automaton {", "rankdir=LR;"]
    for state, accepting in enumerate(dfa.accepting):
        lines.append(f's{state} [label="s{state}", shape={"double" * int(accepting)}circle];')
    shown = dfa.live | (dfa.delta.size <= MAX_TOTAL_EDGES)
    for state, row in enumerate(dfa.delta):
        columns = np.flatnonzero(shown[row]).tolist()
        lines += [f's{state} -> s{row.item(x)} [label="{labels[x]}"];' for x in columns]
    lines += [f'{_START} [label="", shape=none];', f'{_START} -> s0 [label=""];', "}\n"]
    return "\n".join(lines)


def looks_like_dot(text: str) -> bool:
    """Whether the text opens as a DOT file does."""
    return _OPENING.match(text.replace("\r", "\n")) is not None


def parse_aalpy_dot(text: str) -> DFA:
    """The DFA over its sorted labels, not minimised. A double circle accepts."""
    import pygraphviz  # Heavy, and only this format needs it.

    # AALpy does not escape a backslash that ends a label.
    text = _BARE_BACKSLASH.sub(r"\1\\", re.sub(r"\r\n?", "\n", text))
    # Graphviz would merge the parallel edges of a strict graph, and ignore a second graph.
    nested = _OPENING.sub(r"\1digraph { subgraph", text, count=1) + "\n}"
    try:
        graph = pygraphviz.AGraph().from_string(nested)
    except pygraphviz.DotError:
        raise ValueError("Graphviz cannot read this as one directed graph") from None
    edges = [(str(x[0]), x.attr["label"] or "", str(x[1])) for x in graph.edges_iter()]
    starts = {target for source, _, target in edges if source == _START}
    if len(starts) != 1:
        raise ValueError(
            f"expected one edge `{_START} -> STATE`, as AALpy writes, but there are {len(starts)}; "
            "a result's automaton.dot is only a picture, so give its folder instead"
        )
    edges = [edge for edge in edges if edge[0] != _START]
    nodes = {str(node): node.attr for node in graph if node != _START}
    shapes = {name: (node["shape"] or "").lower() for name, node in nodes.items()}
    final = [q for q in nodes if shapes[q] == "doublecircle" or nodes[q]["peripheries"] == "2"]
    symbol = {label: _unescape(label) for label in {label for _, label, _ in edges}}
    if kind := _other_kind(symbol.values(), shapes.values(), bool(final)):
        raise ValueError(f"this is a {kind}; only a DFA, whose double circles accept, can be read")
    for label in symbol:
        if "<" in label and re.search(rf"label\s*=\s*<{re.escape(label)}>", text):
            raise ValueError(f"the edge label <{label}> is HTML; write the symbol in quotes")
    number = {name: index for index, name in enumerate(dict.fromkeys([*starts, *nodes]))}
    moves: dict[tuple[int, str], int] = {}
    for source, label, target in edges:
        if not label or target == _START:
            raise ValueError(f"the edge {source} -> {target} must have a label and reach a state")
        if moves.setdefault((number[source], symbol[label]), number[target]) != number[target]:
            raise ValueError(f"state {source} has a second edge on {symbol[label]!r}")
    return DFA.from_edges(sorted(set(symbol.values())), moves, [number[name] for name in final])


def _other_kind(labels: Collection[str], shapes: Collection[str], accepts: bool) -> str | None:
    """AALpy writes all its kinds of machine alike, and only their labels tell them apart."""
    if "record" in shapes:
        return "Moore machine"
    if any(map(_STACK_LABEL.fullmatch, labels)):
        return "pushdown automaton"
    if labels and not accepts and all(map(_OUTPUT_LABEL.fullmatch, labels)):
        return "Mealy or stochastic machine"
    return None


def _as_aalpy_reads(label: str) -> str | int | None:
    """AALpy drops outer braces and makes a number of digits. None where it fails."""
    name = label[1:-1] if label[0] + label[-1] == "{}" else label
    try:
        return None if f"{_START} ->" in label else int(name) if name.isdigit() else name
    except ValueError:
        return None


def _escape(char: str) -> str:
    return _ESCAPED.get(char, char if char.isprintable() else f"&#{ord(char)};")


def _unescape(text: str) -> str:
    return _ESCAPE.sub(lambda found: chr(int(found[1])) if found[1] else _UNESCAPED[found[0]], text)
