"""DFAs in the DOT dialect of AALpy and LearnLib: one edge a symbol, and `__start0` first."""

import dataclasses
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.explore import check_table_size

_START = "__start0"
_BLANK = r"(?:\s|//[^\n]*|/\*.*?\*/|^\#[^\n]*)*+"
_OPENING = re.compile(_BLANK + r"(?:strict\s+)?(?:di)?graph\b", re.I | re.M | re.S)
_TOKEN = re.compile(
    _BLANK
    + r"""(?:
        "(?P<bare_backslash>[^"\n]*?(?<!\\)\\)"(?=\];?[ \t]*$)  # AALpy does not escape it.
        | "(?P<quoted>(?:[^"\\]|\\.)*+)"
        | (?P<mark>->|[][{};,=])
        | (?P<name>-?[\w.]+)
        | (?P<stray>.)
        | \Z
    )""",
    re.M | re.S | re.X,
)
_ESCAPE = re.compile(r'\\["\\n]|&quot;|&amp;|&#([0-9]{1,7});')
_ESCAPED = {'"': "&quot;", "&": "&amp;", "\\": "\\\\", "\n": "\\n"}
_UNESCAPED = {'\\"': '"'} | {escape: char for char, escape in _ESCAPED.items()}
_STACK_LABEL = re.compile(r".+ / (push|pop)?\(.*\)")
_OUTPUT_LABEL = re.compile(r".+/.+|(.+:)?[01]\.[0-9e-]+")


class _Token(NamedTuple):
    text: str
    is_mark: bool
    line: int


class _Edge(NamedTuple):
    source: str
    target: str
    label: str
    line: int


@dataclasses.dataclass
class _Graph:
    nodes: dict[str, dict[str, str]] = dataclasses.field(default_factory=dict)
    edges: list[_Edge] = dataclasses.field(default_factory=list)


def to_aalpy_dot(dfa: DFA) -> str:
    """Every state and edge, the rejecting sink's too, since AALpy wants a total table."""
    labels = ["".join(map(_escape, symbol)) for symbol in dfa.symbols]
    lines = ["digraph automaton {", "rankdir=LR;"]
    for state, accepting in enumerate(dfa.accepting):
        lines.append(f's{state} [label="s{state}", shape={"double" * int(accepting)}circle];')
    for state, row in enumerate(dfa.delta.tolist()):
        lines += [f's{state} -> s{q} [label="{x}"];' for x, q in zip(labels, row, strict=True)]
    lines += [f'{_START} [label="", shape=none];', f'{_START} -> s0 [label=""];', "}\n"]
    return "\n".join(lines)


def looks_like_dot(text: str) -> bool:
    """Whether the text opens as a DOT file does."""
    return _OPENING.match(text) is not None


def parse_aalpy_dot(text: str) -> DFA:
    """The DFA over its sorted labels, not minimised. A double circle accepts."""
    graph = _Parser(re.sub(r"\r\n?", "\n", text)).graph()
    starts = {edge.target for edge in graph.edges if edge.source == _START}
    if len(starts) != 1:
        raise ValueError(
            f"expected one edge `{_START} -> STATE`, as AALpy writes, but there are {len(starts)}; "
            "a result's automaton.dot is only a picture, so give its folder instead"
        )
    edges = [edge for edge in graph.edges if edge.source != _START]
    final = [name for name, node in graph.nodes.items() if _is_accepting(node)]
    _check_is_dfa(graph, edges, final)
    states = dict.fromkeys([*starts, *(name for name in graph.nodes if name != _START)])
    number = {name: index for index, name in enumerate(states)}
    moves: dict[tuple[int, str], int] = {}
    for source, target, label, line in edges:
        if not label or target == _START:
            raise ValueError(f"line {line}: an edge must have a label and lead to a state")
        if moves.setdefault((number[source], label), number[target]) != number[target]:
            raise ValueError(f"line {line}: state {source} has a second edge on {label!r}")
    symbols = sorted({edge.label for edge in edges})
    check_table_size(len(states), len(symbols))
    return DFA.from_edges(symbols, moves, [number[name] for name in final if name in number])


def _is_accepting(node: dict[str, str]) -> bool:
    return node.get("shape", "").lower() == "doublecircle" or node.get("peripheries") == "2"


def _check_is_dfa(graph: _Graph, edges: list[_Edge], final: list[str]) -> None:
    """AALpy writes all its kinds of machine alike, and only their labels tell them apart."""
    if any(node.get("shape") == "record" for node in graph.nodes.values()):
        kind = "Moore machine"
    elif any(_STACK_LABEL.fullmatch(edge.label) for edge in edges):
        kind = "pushdown automaton"
    elif edges and not final and all(_OUTPUT_LABEL.fullmatch(edge.label) for edge in edges):
        kind = "Mealy or stochastic machine"
    else:
        return
    raise ValueError(f"this is a {kind}; only a DFA, whose double circles accept, can be read")


def _escape(char: str) -> str:
    # AALpy ends a label at any quotation mark, so that is an entity, which Graphviz reads too.
    return _ESCAPED.get(char, char if char.isprintable() else f"&#{ord(char)};")


def _unescape(text: str) -> str:
    return _ESCAPE.sub(lambda found: chr(int(found[1])) if found[1] else _UNESCAPED[found[0]], text)


def _tokens(text: str) -> Iterator[_Token]:
    line, counted = 1, 0
    for found in _TOKEN.finditer(text):
        kind = found.lastgroup
        if kind is None:
            break
        line += text.count("\n", counted, found.start(kind))
        counted = found.start(kind)
        if kind == "stray":
            raise ValueError(f"line {line}: unexpected {found[kind]!r}; put a label in quotes")
        yield _Token(_unescape(found[kind]), kind == "mark", line)
    yield _Token("", True, line)


class _Parser:
    """DOT without subgraphs, ports or HTML labels."""

    def __init__(self, text: str) -> None:
        self.tokens = _tokens(text)
        self.next = next(self.tokens)
        self.found = _Graph()
        self.defaults: dict[str, dict[str, str]] = {"node": {}, "edge": {}, "graph": {}}

    def graph(self) -> _Graph:
        while not self._skip("{"):
            self._name()
        while not self._skip("}"):
            if not self._skip(";"):
                self._statement()
        if self.next != ("", True, self.next.line):
            raise ValueError(f"line {self.next.line}: there is more after the graph's end")
        return self.found

    def _statement(self) -> None:
        line, names = self.next.line, [self._name()]
        if self._skip("="):
            self._name()
            return
        while self._skip("->"):
            names.append(self._name())
        attributes = self._attributes()
        if len(names) == 1 and names[0] in self.defaults:
            self.defaults[names[0]].update(attributes)
            return
        for name in names:
            self.found.nodes.setdefault(name, dict(self.defaults["node"]))
        if len(names) == 1:
            self.found.nodes[names[0]].update(attributes)
        label = (self.defaults["edge"] | attributes).get("label", "")
        self.found.edges += [_Edge(a, b, label, line) for a, b in itertools.pairwise(names)]

    def _attributes(self) -> dict[str, str]:
        attributes = {}
        while self._skip("["):
            while not self._skip("]"):
                if self._skip(",") or self._skip(";"):
                    continue
                key = self._name()
                if not self._skip("="):
                    raise self._unexpected("=")
                attributes[key.lower()] = self._name()
        return attributes

    def _name(self) -> str:
        if self.next.is_mark:
            raise self._unexpected("a name")
        token, self.next = self.next, next(self.tokens)
        return token.text

    def _skip(self, mark: str) -> bool:
        found = self.next.is_mark and self.next.text == mark
        if found:
            self.next = next(self.tokens)
        return found

    def _unexpected(self, wanted: str) -> ValueError:
        found = repr(self.next.text[:40]) if self.next.text else "the end of the file"
        return ValueError(f"line {self.next.line}: expected {wanted}, not {found}")
