"""A DFA in Graphviz's DOT language."""

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.report import diagram

_HEAD = """digraph automaton {
  rankdir=LR;
  bgcolor=white;
  node [shape=circle, fontname=monospace];
  edge [fontname=monospace];
  start [shape=none, label="", width=0, height=0];"""


def to_dot(dfa: DFA) -> str:
    """Every live state and edge, however many. The rejecting sink is left out."""
    states = diagram.visible_states(dfa)
    lines = [_HEAD]
    lines += [
        f"  {state}{' [shape=doublecircle]' * int(dfa.accepting[state])};" for state in states
    ]
    lines.append("  start -> 0;")
    for state in states:
        for arrow in diagram.arrows_from(dfa, state):
            lines.append(f"  {state} -> {arrow.target} [label={_label(arrow)}];")
    return "\n".join(lines) + "\n}\n"


def _label(arrow: diagram.Arrow) -> str:
    lines = [", ".join(line) for line in diagram.wrap(diagram.label_items(arrow.symbols))]
    # Graphviz reads entities even in a quoted label.
    escaped = [x.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for x in lines]
    # A string for each line, since Graphviz limits the length of one.
    return '"' + ',\\n" + "'.join(escaped) + '"'
