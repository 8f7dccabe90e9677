"""`extract_dfa`: from a model to a checked result."""

import dataclasses
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from lamfa_jax.checks import check_count
from lamfa_jax.devices import choose_devices
from lamfa_jax.learners.assessment.result import assess
from lamfa_jax.learners.auto.covering import extract_covering, has_gap, with_first_cut
from lamfa_jax.learners.auto.familiar import in_familiar_classes
from lamfa_jax.learners.auto.selection import extract_auto
from lamfa_jax.learners.extraction import begin
from lamfa_jax.learners.lamfa.paper import IsValid, extract_paper
from lamfa_jax.learners.limits import ALPHABET, FRESH_SAMPLING, Limits
from lamfa_jax.learners.options import MAX_BATCH, Options, PaperOptions
from lamfa_jax.learners.text.result import extract_answers
from lamfa_jax.progress import Progress, silent
from lamfa_jax.results.result import Result, Settings
from lamfa_jax.teachers.huggingface.writer import Writer
from lamfa_jax.teachers.inspection import DEFAULT_MAX_LEN as DEFAULT_MAX_LEN
from lamfa_jax.teachers.inspection import make_teacher
from lamfa_jax.teachers.language_model import LanguageModel
from lamfa_jax.teachers.placement import mesh_of, on_one_host_if_small
from lamfa_jax.teachers.sampling import narrowed
from lamfa_jax.teachers.teacher import Teacher
from lamfa_jax.teachers.vocabulary import MAX_SYMBOLS, OMITTED, Omitted, resolve_framing

MAX_LEN = 4_096
MAX_UNROLLED = 500_000  # States times `length`. Minimising so many takes half a minute.


@on_one_host_if_small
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
    num_samples: int | None = None,
    seed: int = Options.seed,
    method: str = Options.method,
    select: str = Options.select,
    is_valid: IsValid | None = None,
    min_prob: float | None = Options.min_prob,
    coverage: float | None = Options.coverage,
    time_limit: float | None = Options.time_limit,
    max_states: int = Options.max_states,
    max_nodes: int = Options.max_nodes,
    paper: PaperOptions | None = None,
    progress: Progress | None = None,
    batch_size: int | None = None,
    mesh: Mesh | None = None,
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
      num_samples: How many strings to draw from the model. By default 1,000 where the rule is
        learned by asking the model, and 10,000 where the answer rests on the sample.
      seed: The same seed gives the same result, unless the time limit ends the run.
      method: "auto", "lamfa" (the paper's loop) or "kmeans" (that loop without merging).
      select: "simple" for the rule, or "faithful" for the closest probabilistic automaton.
      is_valid: `word -> bool`, for the paper's selection by valid rate; an error with "auto".
        A word is a `str` if every symbol is one character, and otherwise a tuple.
      min_prob: A step is allowed above this probability. By default the cut is found.
      coverage: For `from_hf`, the share of the answers that the regex should cover (0.95).
      time_limit: Seconds of wall-clock time, or None for no limit.
      max_states: The most states to try.
      max_nodes: The most distinct prefixes to sample.
      paper: The constants of the methods "lamfa" and "kmeans".
      progress: Called with `(stage, done, total)` as the work goes on.
      batch_size: The most rows in one call of the model, over all devices. By default it
        suits the model and the hardware. A batch that runs out of memory is halved.
      mesh: The devices to use. By default, those that `params` are sharded over, or else
        all of this process's own. If it spans hosts, every process must make the same call.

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
        coverage=coverage,
        time_limit=time_limit,
        max_states=max_states,
        max_nodes=max_nodes,
    )
    progress = progress or silent
    _check_method(method, is_valid, paper)
    check_count("max_len", max_len, 1, MAX_LEN, optional=True)
    check_count("batch_size", batch_size, 1, MAX_BATCH, optional=True)
    mesh = mesh_of(params, mesh)
    limits = Limits(time_limit, choose_devices(mesh).agreed)
    writer = apply_fn if isinstance(apply_fn, Writer) else None
    as_made = is_as_made(symbols, bos_id, eos_id, prompt, length)
    if not (as_made and (method, select, min_prob) == ("auto", "simple", None)):
        writer = None
    if writer and (coverage is not None or not writer.may_be_formal):
        return extract_answers(writer, options, max_len, limits, progress)
    if coverage is not None:
        raise ValueError("coverage goes with from_hf, and the default method, select and min_prob")
    if isinstance(apply_fn, Writer):
        limits.enter(ALPHABET)
        apply_fn = apply_fn.characters(limits.expired)
    model = apply_fn if isinstance(apply_fn, LanguageModel) else None
    framing = resolve_framing(model, bos_id, eos_id, prompt)
    longest = longest_prefix(max_len, length, endless=not framing.eos_ids)
    progress("inspecting", 0, 1)
    teacher = make_teacher(
        params,
        apply_fn,
        symbols,
        framing,
        longest,
        batch_size=batch_size,
        mesh=mesh,
        expired=limits.expired,
    )
    settings = _settings(options, teacher, length, used_is_valid=is_valid is not None)
    if length is not None:
        options = dataclasses.replace(options, max_states=min(max_states, MAX_UNROLLED // length))
    all_symbols = teacher.num_symbols
    with jax.set_mesh(None):  # The caller's mesh is for the model, not for our own kernels.
        if all_symbols > MAX_SYMBOLS:
            limits.enter(FRESH_SAMPLING / 2)
            progress("narrowing", 0, 1)
            teacher = narrowed(options.seed, teacher, limits.expired)
        run = begin(teacher, options, limits, progress)
        gapless = (all_symbols > MAX_SYMBOLS or teacher.spells_text) and not has_gap(run)
        if gapless and writer:
            return extract_answers(writer, options, max_len, limits, progress)
        if gapless and min_prob is None:
            run = with_first_cut(run)
        if method != "auto":
            answer = extract_paper(run, paper or PaperOptions(), is_valid, length)
        elif gapless:
            run, answer = extract_covering(run)
        else:
            answer = extract_auto(run)
        result = assess(run, answer, settings, all_symbols)
        if method == "auto" and (simpler := in_familiar_classes(run, answer, result)):
            return assess(run, simpler, settings, all_symbols)
        return result


def is_as_made(symbols: Any, bos_id: Any, eos_id: Any, prompt: Any, length: Any) -> bool:
    """Whether the caller leaves the meaning of tokens to the adapter."""
    return bos_id is eos_id is OMITTED and symbols is length is None and not np.size(prompt)


def _settings(
    options: Options, teacher: Teacher, length: int | None, *, used_is_valid: bool
) -> Settings:
    text = teacher.text  # Its own start and end tokens say more than those of its characters.
    framing = (
        text.framing if text and text.framing.eos_ids and not teacher.endless else teacher.framing
    )
    values = {
        **dataclasses.asdict(options),
        **dataclasses.asdict(framing),
        "num_samples": options.sample_sizes(teacher.spells_text)[0],
        "max_len": teacher.max_len if length is None else length,
        "length": length,
        "used_is_valid": used_is_valid,
    }
    del values["coverage"]
    return Settings(**{name: _plain(value) for name, value in values.items()})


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


def longest_prefix(max_len: int | None, length: int | None, *, endless: bool) -> int | None:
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
