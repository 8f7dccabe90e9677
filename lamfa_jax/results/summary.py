"""A result in a few aligned lines, for a person."""

from collections.abc import Iterable, Iterator, Sequence

from lamfa_jax.results.result import Disagreement, LStarResult, Result

Row = tuple[str, str]  # A label, which is empty on a continuation, and its text.

_LABEL_WIDTH = 9
_NEGLIGIBLE = 0.001
_SHOWN_DISAGREEMENTS = 2
_SHOWN_SYMBOLS = 60
_STOPS = {
    "time_limit": "time_limit: the search ran out of time, so a longer one may do better",
    "state_limit": "state_limit: the search wanted more states than max_states allows",
    "sample_limit": "sample_limit: more samples (num_samples, max_nodes) may change the result",
}


def summarize(result: Result) -> str:
    """The rule first, then the evidence for it, then what it cost."""
    return format_rows([*_rule(result), *detail_rows(result)])


def detail_rows(result: Result) -> list[Row]:
    """The rows of the summary that follow the rule."""
    return [row for part in (_evidence, _caveats, _tokens, _cost) for row in part(result)]


def format_rows(rows: Iterable[Row]) -> str:
    """One aligned line a row. Control characters are escaped, as `re` would read them."""
    return "\n".join(f"{label:<{_LABEL_WIDTH}} {printable(text)}" for label, text in rows)


def quote_word(word: Sequence[str], symbols: Iterable[str]) -> str:
    """A word as a quoted string, or as a list if the alphabet has longer symbols."""
    return repr("".join(word) if all(len(symbol) == 1 for symbol in symbols) else list(word))


def show_word(word: Sequence[str], symbols: Iterable[str]) -> str:
    """`quote_word`, cut short if the word is long."""
    shown = word[:_SHOWN_SYMBOLS]
    text = quote_word(shown, symbols)
    return text if len(shown) == len(word) else f"{text}... ({len(word):,} symbols)"


def percent(share: float) -> str:
    """A share as a percentage that never rounds to 0% or 100%."""
    if share in (0, 1):
        return f"{share:.0%}"
    if share < 0.0001:
        return "<0.01%"
    return ">99.99%" if share > 0.9999 else f"{share:.2%}"


def printable(text: str) -> str:
    """The text with its control characters escaped, as `re` would read them."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def regex_rows(result: Result | LStarResult) -> Iterator[Row]:
    """The regex and how to read it, or why there is none."""
    if result.regex is None:
        yield "regex", f"none: {result.regex_reason}"
    else:
        yield "regex", result.regex or "(empty: it matches only the empty string)"
        if result.regex_reason:
            yield "", result.regex_reason


def _rule(result: Result) -> Iterator[Row]:
    yield from regex_rows(result)
    states, probabilistic = result.dfa.num_states, result.pdfa.num_states
    more = f" ({probabilistic} with probabilities)" if probabilistic != states else ""
    yield "states", f"{states}{more}"
    yield "verdict", f"{result.verdict}: {result.verdict_reason}"


def _evidence(result: Result) -> Iterator[Row]:
    fit = result.fit
    accepted = f"accepts {percent(fit.coverage)} of the model's samples"
    yield "fit", f"KL {fit.kl:.3g} nats per string; {accepted}"
    if bounds := result.bounds:
        errors = (
            f"it rejects at most {percent(bounds.missed)} of the model's strings, "
            f"and the model forbids at most {percent(bounds.extra)} of its own"
        )
        yield (
            "bounds",
            f"{errors} (to length {bounds.length:,}, {bounds.confidence:.0%} confidence)",
        )
    if result.cut > 0:
        cost = f"they hold {percent(fit.cut_mass)} of the model's mass per step"
        low, high = f"{min(result.cuts, default=result.cut):.2g}", f"{result.cut:.2g}"
        cut = high if low == high else f"{low} to {high}, by symbol,"
        yield "cut", f"steps at or below probability {cut} are forbidden; {cost}"
    elif fit.cut_mass > 0:
        yield "cut", f"forbidden steps hold {percent(fit.cut_mass)} of the model's mass per step"
    else:
        yield "cut", "none"
    if fit.truncated >= _NEGLIGIBLE:
        limit = f"max_len={result.settings.max_len}"
        yield "cut short", f"{percent(fit.truncated)} of the samples reached {limit} unfinished"
    if fit.outside_mass >= _NEGLIGIBLE:
        mass = f"{percent(fit.outside_mass)} of the model's mass per step"
        yield "outside", f"{mass} is on tokens outside the alphabet"
    hidden = len(result.disagreements) - _SHOWN_DISAGREEMENTS
    for index, disagreement in enumerate(result.disagreements[:_SHOWN_DISAGREEMENTS]):
        more = f" (and {hidden} more)" if hidden > 0 and index == _SHOWN_DISAGREEMENTS - 1 else ""
        yield "" if index else "disagree", _disagreement(disagreement, result.dfa.symbols) + more


def _disagreement(disagreement: Disagreement, symbols: Sequence[str]) -> str:
    word, position = disagreement.word, disagreement.position
    step = "stopping there" if position == len(word) else f"symbol {position + 1}"
    sides = ("model", "automaton") if disagreement.model_allows else ("automaton", "model")
    return f"{show_word(word, symbols)}: the {sides[0]} allows it, the {sides[1]} forbids {step}"


def _caveats(result: Result) -> Iterator[Row]:
    if result.stop_reason != "converged":
        yield "stopped", _STOPS.get(result.stop_reason, result.stop_reason)
    if result.settings.used_is_valid:
        yield "selection", "the paper's rule, by valid rate: it saw the true language"
    for note in result.notes:
        yield "note", note


def _tokens(result: Result) -> Iterator[Row]:
    settings = result.settings
    start = "no start token" if settings.bos_id is None else f"start id {settings.bos_id}"
    ends = ", ".join(map(str, settings.eos_ids))
    end = f"end id{'s' * (len(settings.eos_ids) > 1)} {ends}" if ends else "no end token"
    parts = [
        start + " (assumed)" * ("bos_id" in settings.assumed),
        end + " (assumed)" * ("eos_id" in settings.assumed),
    ]
    if settings.length is not None:
        parts.append(f"words end at length {settings.length}")
    yield "tokens", "; ".join(parts)
    if settings.eos_ids and ("eos_id" in settings.assumed or result.fit.truncated > 0.5):
        yield "", "if the model has no end token, pass eos_id=None, and length=n for words of n"


def _cost(result: Result) -> Iterator[Row]:
    calls = f"{result.model_calls:,} model call{'s' * int(result.model_calls != 1)}"
    yield "time", f"{result.seconds:.1f} s and {calls}, by method {result.settings.method}"
