"""The result of L* in a few aligned lines, for a person."""

from collections.abc import Iterator

from lamfa_jax.automata.regex import to_regex
from lamfa_jax.results.result import Fault, LStarResult
from lamfa_jax.results.summary import Row, format_rows, percent, regex_rows, show_word

_SHOWN_FAULTS = 5  # Of each kind.
_SHOWN_SIZES = 12
_SHORT_REGEX, _SMALL = 200, 30
_STOPS = {
    "time_limit": "time_limit: the result is the last full hypothesis",
    "state_limit": "state_limit: the result is the last full hypothesis",
}


def summarize(result: LStarResult) -> str:
    """The rule first, then where the network breaks it, then what it cost."""
    rule = [
        ("states", f"{result.dfa.num_states}"),
        ("verdict", f"{result.verdict}: {result.verdict_reason}"),
    ]
    return format_rows([*_regex(result), *rule, *_faults(result), *detail_rows(result)])


def detail_rows(result: LStarResult) -> Iterator[Row]:
    """The rows of the summary that follow the faults."""
    if result.stop_reason != "converged":
        yield "stopped", _STOPS.get(result.stop_reason, result.stop_reason)
    sizes = [f"{dfa.num_states}" for dfa in result.hypotheses]
    shown = sizes if len(sizes) <= _SHOWN_SIZES else [*sizes[: _SHOWN_SIZES - 2], "...", sizes[-1]]
    count = f"{len(sizes):,} hypothes{'i' if len(sizes) == 1 else 'e'}s"
    yield "learning", f"{count}, of {', '.join(shown)} state{'s' * (sizes != ['1'])}"
    cost = f"{result.queries:,} queries and {result.model_calls:,} model calls"
    yield "time", f"{result.seconds:.2f} s, {cost}, by method {result.settings.method}"


def fault_heading(result: LStarResult) -> str | None:
    """What the faults are measured against, or None if there is nothing to say."""
    if result.has_intended:
        if result.faults:
            return "the shortest words found on which the network leaves the intended language"
        return "no word was found on which the network leaves the intended language"
    if result.simplest is None or not result.faults:
        return None
    dfa = result.hypotheses[result.simplest]
    pattern = to_regex(dfa, _SHORT_REGEX).pattern if dfa.num_states <= _SMALL else None
    size = f"{dfa.num_states} state{'s' * (dfa.num_states != 1)}"
    return (
        f"hypothesis {result.simplest}, {f'{pattern} with' if pattern else 'with'} {size}, "
        f"fits {percent(result.simplest_fit or 0)} of a sample, but not these words"
    )


def _regex(result: LStarResult) -> Iterator[Row]:
    """The long regex of a hypothesis that is known to be unfinished would only bury the faults."""
    if result.verdict == "approximate" and len(result.regex or "") > _SHORT_REGEX:
        yield "regex", f"{len(result.regex or ''):,} characters, not shown"
    else:
        yield from regex_rows(result)


def _faults(result: LStarResult) -> Iterator[Row]:
    if heading := fault_heading(result):
        yield "faults", heading
    for label in (True, False):
        faults = [fault for fault in result.faults if fault.accepted == label]
        for fault in faults[:_SHOWN_FAULTS]:
            hidden = len(faults) - _SHOWN_FAULTS
            more = f" (and {hidden} more)" if hidden > 0 and fault is faults[-hidden - 1] else ""
            yield "", _fault(fault, result) + more


def _fault(fault: Fault, result: LStarResult) -> str:
    verb = "accepts" if fault.accepted else "rejects"
    return f"{verb} {show_word(fault.word, result.dfa.symbols)}, after {fault.seconds:.2f} s"
