"""`extract_dfa`: from a model to a checked result."""

import dataclasses
import numbers
from collections.abc import Callable, Sequence
from typing import Any

from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.automata.regex import to_regex
from lamfa_jax.extraction import covering
from lamfa_jax.extraction.answer import Answer
from lamfa_jax.extraction.auto import extract_auto
from lamfa_jax.extraction.challenges import decisive_conflicts
from lamfa_jax.extraction.disagreements import find_disagreements
from lamfa_jax.extraction.fit import agreement_by_length, measure_fit
from lamfa_jax.extraction.limits import CHECKING, FRESH_SAMPLING, Limits
from lamfa_jax.extraction.narrowing import narrowed
from lamfa_jax.extraction.options import Options, PaperOptions, check_count
from lamfa_jax.extraction.outputs import ending_at, rule_of
from lamfa_jax.extraction.paper import IsValid, extract_paper
from lamfa_jax.extraction.projection import project_hidden_states
from lamfa_jax.extraction.study import Study, begin_study
from lamfa_jax.extraction.verdict import judge
from lamfa_jax.models.language_model import LanguageModel
from lamfa_jax.progress import Progress, silent
from lamfa_jax.results.result import FrontierPoint, Result, Settings
from lamfa_jax.results.summary import percent
from lamfa_jax.teachers.characters import TextModel
from lamfa_jax.teachers.inspection import DEFAULT_MAX_LEN, make_teacher
from lamfa_jax.teachers.vocabulary import MAX_SYMBOLS, OMITTED, Omitted, resolve_framing

MAX_LEN = 4_096
_FRONTIER_STATES = 2_000  # With `length`, frontier automata that would be larger are left out.


def extract_dfa(
    params: Any,
    apply_fn: Callable[..., Any],
    *,
    symbols: Sequence[str | None] | None = None,
    bos_id: int | Omitted | None = OMITTED,
    eos_id: int | Sequence[int] | Omitted | None = OMITTED,
    prompt: Sequence[int] = (),
    max_len: int | None = None,
    length: int | None = None,
    num_samples: int = Options.num_samples,
    seed: int = Options.seed,
    method: str = Options.method,
    select: str = Options.select,
    is_valid: IsValid | None = None,
    min_prob: float | None = Options.min_prob,
    time_limit: float | None = Options.time_limit,
    max_states: int = Options.max_states,
    max_nodes: int = Options.max_nodes,
    paper: PaperOptions | None = None,
    progress: Progress | None = None,
) -> Result:
    """Extracts the automaton that a sequence model has learned.

    Args:
      params: Passed to `apply_fn` as its first argument.
      apply_fn: `(params, tokens [B, T]) -> logits [B, T, V]`, or `(logits, features [B, T, D])`.
        Each row is `bos_id`, then `prompt`, then at most `max_len` tokens. A `LanguageModel`
        also supplies the next three arguments and its context.
      symbols: The text of each token id, with None for a token outside the alphabet.
        By default a token's name is its id.
      bos_id: The start token; 1 by default. None, with a `prompt`, if there is none.
      eos_id: The end token or tokens; 0 by default. None extracts the allowed prefixes.
      prompt: Token ids that the model reads before every word.
      max_len: The longest word to sample; by default 88, or less to fit the model's context.
      length: With `eos_id=None`, words end at this many symbols.
      num_samples: How many strings to draw from the model.
      seed: The same seed gives the same result, unless the time limit ends the run.
      method: "auto", "lamfa" (the paper's loop) or "kmeans" (that loop without merging).
      select: "simple" for the rule, or "faithful" for the closest probabilistic automaton.
      is_valid: `word -> bool`, for the paper's selection by valid rate; an error with "auto".
        A word is a `str` if every symbol is one character, and otherwise a tuple.
      min_prob: A step is allowed above this probability. By default the cut is found.
      time_limit: Seconds of wall-clock time, or None for no limit.
      max_states: The most states to try.
      max_nodes: The most distinct prefixes to sample.
      paper: The constants of the methods "lamfa" and "kmeans".
      progress: Called with `(stage, done, total)` as the work goes on.

    Raises:
      ValueError: For a bad argument, or a model that returns NaN or a wrong shape, is
        random, sees later tokens, or has a context shorter than an explicit `max_len`.
    """
    options = Options(
        num_samples=num_samples,
        seed=seed,
        method=method,
        select=select,
        min_prob=min_prob,
        time_limit=time_limit,
        max_states=max_states,
        max_nodes=max_nodes,
    )
    limits, progress = Limits(time_limit), progress or silent
    model = apply_fn if isinstance(apply_fn, LanguageModel) else None
    framing = resolve_framing(model, bos_id, eos_id, prompt)
    _check_method(method, is_valid, paper)
    longest = _longest_prefix(max_len, length, endless=not framing.eos_ids)
    progress("inspecting", 0, 1)
    teacher = make_teacher(params, apply_fn, symbols, framing, longest)
    all_symbols = teacher.num_symbols
    if all_symbols > MAX_SYMBOLS:
        limits.enter(FRESH_SAMPLING / 2)
        progress("narrowing", 0, 1)
        teacher = narrowed(options.seed, teacher, limits.expired)
    pruned = all_symbols > MAX_SYMBOLS or isinstance(model, TextModel)
    study = begin_study(teacher, options, limits, progress)
    gapless = pruned and not covering.has_gap(study)
    if gapless and min_prob is None:
        study = covering.with_first_cut(study)
    if gapless and (method, select) == ("auto", "simple"):
        study, answer = covering.extract_covering(study)
    elif method == "auto":
        answer = extract_auto(study)
    else:
        answer = extract_paper(study, paper or PaperOptions(), is_valid, length)
    values = {
        **dataclasses.asdict(options),
        **dataclasses.asdict(framing),
        "max_len": teacher.max_len if length is None else length,
        "length": length,
        "used_is_valid": is_valid is not None,
    }
    notes = []
    declared = model is not None and (model.context is not None or isinstance(model, TextModel))
    if longest is None and teacher.max_len < DEFAULT_MAX_LEN and not declared:
        notes.append(f"the model fails on longer rows, so max_len was lowered to {teacher.max_len}")
    if study.cut.lower:
        notes.append(
            f"some steps of probability {study.cut.lower:g} to {study.cut.value:g} were taken "
            f"for noise; if they are legal, pass min_prob={study.cut.lower:g}"
        )
    settings = Settings(**{k: _plain(v) for k, v in values.items()})
    result = _checked_result(study, answer, settings, notes)
    return _counting_pruned(result, study, answer, all_symbols) if pruned else result


def _plain(value: Any) -> Any:
    """A NumPy number as Python's own, so that it can be saved."""
    return value.item() if isinstance(value, numbers.Number) and hasattr(value, "item") else value


def _check_method(method: str, is_valid: IsValid | None, paper: PaperOptions | None) -> None:
    if is_valid is not None and method == "auto":
        raise ValueError(
            'method="auto" never sees the true language: leave out is_valid, or use method="lamfa"'
        )
    if is_valid is not None and not callable(is_valid):
        raise ValueError(f"is_valid must be a function from a word to a bool, not {is_valid!r}")
    if paper is not None and not isinstance(paper, PaperOptions):
        raise ValueError(f"paper must be a lamfa_jax.PaperOptions, not {paper!r}")


def _longest_prefix(max_len: int | None, length: int | None, *, endless: bool) -> int | None:
    """The most symbols that the model will read, if the caller has decided that."""
    if max_len is not None:
        check_count("max_len", max_len, 1, MAX_LEN)
    if length is None:
        return max_len
    check_count("length", length, 1, MAX_LEN)
    if not endless:
        raise ValueError("length is for a model with no end token: pass eos_id=None with it")
    if max_len is not None and max_len < length:
        raise ValueError(f"length={length} is more than max_len={max_len}: leave max_len out")
    return length - 1  # The last symbol is predicted, and never read.


def _checked_result(study: Study, answer: Answer, settings: Settings, notes: list[str]) -> Result:
    """Questions the model about the answer, and gathers the evidence."""
    examiner, length = study.examiner, settings.length
    study.limits.enter(CHECKING)
    study.progress("checking", 0, 1)
    pdfa = answer.pdfa if length is None else ending_at(answer.pdfa, length)
    dfa = pdfa.to_dfa()
    rule = rule_of(answer.pdfa).minimize()
    walks = examiner.walks(rule)
    conflicts = [
        *examiner.edges(rule).conflicts,
        *examiner.sweep(rule).conflicts,
        *walks.conflicts,
        *decisive_conflicts(study, answer.candidates, answer.candidates.add(rule)),
        *study.votes.shortest_conflicts(rule),
    ]
    disagreements = find_disagreements(study, dfa, conflicts, length)
    fit = measure_fit(study, answer.pdfa)
    verdict, verdict_reason = judge(study, answer, dfa, fit, disagreements)
    regex = to_regex(dfa)
    frontier = _frontier(study, answer.frontier, length)
    study.progress("checking", 1, 1)
    return Result(
        dfa=dfa,
        pdfa=pdfa,
        regex=regex.pattern,
        regex_reason=regex.reason,
        verdict=verdict,
        verdict_reason=verdict_reason,
        stop_reason=study.limits.stop_reason,
        frontier=frontier,
        disagreements=disagreements,
        agreement=agreement_by_length(walks),
        fit=fit,
        cut=study.cut.value,
        notes=(*notes, *answer.notes),
        settings=settings,
        model_calls=study.teacher.calls,
        hidden_states=project_hidden_states(study.votes.tree, dfa),
        seconds=study.limits.seconds,
    )


def _counting_pruned(result: Result, study: Study, answer: Answer, all_symbols: int) -> Result:
    """The result with its coverage taken of the whole model, and a note on what was left out."""
    model, tree = study.teacher.apply_fn, covering.unpruned(study.fresh.tree)
    if isinstance(model, TextModel):
        ends = f"{model.stop!r} or the end of the text" if model.stop else "the end of the text"
        kept = f"words end at {ends}; rare characters and tokenisations are not followed"
    else:
        kept = f"only {study.teacher.num_symbols:,} of the {all_symbols:,} tokens are followed"
    lost = percent(min(float(tree.visits @ tree.outside), 1.0))
    note = f"{kept}, which leaves out {lost} of the model's samples; they count as not accepted"
    rule = rule_of(answer.pdfa)
    coverage = covering.covered(tree, rule, tree.states(rule.delta))
    fit = dataclasses.replace(result.fit, coverage=coverage)
    if isinstance(model, TextModel) and model.framing.eos_ids and result.settings.eos_ids:
        settings = dataclasses.replace(result.settings, **dataclasses.asdict(model.framing))
        result = dataclasses.replace(result, settings=settings)
    return dataclasses.replace(result, fit=fit, notes=(*result.notes, note))


def _frontier(
    study: Study, found: list[tuple[float, PDFA]], length: int | None
) -> tuple[FrontierPoint, ...]:
    """The automata that fit better than every smaller one, as far as time allows."""
    points: list[FrontierPoint] = []
    for kl, pdfa in sorted(found, key=lambda point: (point[1].num_states, point[0])):
        too_large = length is not None and pdfa.num_states * length > _FRONTIER_STATES
        if points and (too_large or study.limits.overdue):
            break
        if not points or kl < points[-1].kl:
            pdfa = pdfa if length is None else ending_at(pdfa, length)
            points = [point for point in points if point.num_states < pdfa.num_states]
            size = pdfa.num_states
            points.append(FrontierPoint(num_states=size, kl=kl, dfa=pdfa.to_dfa(), pdfa=pdfa))
    return tuple(points)
