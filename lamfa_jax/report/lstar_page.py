"""The report of L*: the hypotheses on a slider, the network's faults, the counterexamples."""

from html import escape

from lamfa_jax.report import frame, plots
from lamfa_jax.report.explorer import explore_hypotheses
from lamfa_jax.results.lstar_summary import detail_rows, fault_heading
from lamfa_jax.results.result import LStarResult
from lamfa_jax.results.summary import show_word

MAX_COUNTEREXAMPLES = 30


def to_html(result: LStarResult) -> str:
    """The report. Without scripts, it lacks only the slider and the tracing box."""
    pictures, data = explore_hypotheses(result, MAX_COUNTEREXAMPLES)
    count = len(result.hypotheses)
    figures = {
        f"hypothes{'i' if count == 1 else 'e'}s": f"{count:,}",
        "queries": f"{result.queries:,}",
    }
    parts = [
        frame.answer(result, figures),
        _faults(result),
        frame.diagram(pictures, "An earlier hypothesis"),
        frame.pair(_hypotheses(result, len(data["stops"])), frame.TRACER),
        _counterexamples(result),
        frame.details(detail_rows(result)),
    ]
    return frame.document(result, parts, data)


def _hypotheses(result: LStarResult, stops: int) -> str:
    sizes = [dfa.num_states for dfa in result.hypotheses]
    some = f" The slider stops at {stops} of the {len(sizes):,}." if stops < len(sizes) else ""
    hint = frame.hint(f"The ring marks the result. Each earlier one was refuted.{some}")
    content = plots.hypotheses_plot(sizes) + frame.slider(stops) + hint
    return frame.section("hypotheses", "Hypotheses", content)


def _faults(result: LStarResult) -> str:
    heading = fault_heading(result)
    if heading is None:
        return ""
    content = f"<p>{frame.sentence(heading)}</p>"
    if result.faults:
        rows = [
            (
                frame.word_button(index, show_word(fault.word, result.dfa.symbols)),
                "accepts" if fault.accepted else "rejects",
                f"{fault.seconds:.2f}",
            )
            for index, fault in enumerate(result.faults)
        ]
        content += frame.table(("String", "Network", "Found after, s"), rows)
        content += frame.hint("Each was checked on the network. Choose one to trace it.")
    return frame.section("faults", "Faults", content)


def _counterexamples(result: LStarResult) -> str:
    found = list(zip(result.counterexamples, result.refutations, strict=True))
    if not found:
        hint = frame.hint("The learner's tests found none.")
        return frame.section("counterexamples", "Counterexamples", hint)
    rows = [
        (
            f"{index}",
            frame.word_button(len(result.faults) + index, show_word(word, result.dfa.symbols)),
            "accepts" if how.accepted else "rejects",
            escape(how.found_by),
            f"{how.seconds:.2f}",
        )
        for index, (word, how) in enumerate(found[:MAX_COUNTEREXAMPLES])
    ]
    content = frame.table(("Hypothesis", "String", "Network", "Found by", "After, s"), rows)
    if len(found) > len(rows):
        content += frame.hint(f"The first {len(rows)} of {len(found):,}; result.json has all.")
    return frame.section("counterexamples", "Counterexamples", content)
