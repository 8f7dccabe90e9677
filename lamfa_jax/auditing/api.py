"""`audit`: a model against the rule that it was meant to learn."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from lamfa_jax.auditing import violations, world_model
from lamfa_jax.auditing.answers import audit_answers
from lamfa_jax.auditing.options import AuditOptions
from lamfa_jax.auditing.probes import probe_layers
from lamfa_jax.auditing.rule import make_rule
from lamfa_jax.auditing.subject import Subject
from lamfa_jax.auditing.tally import MAX_EDGES, MAX_PREFIXES, Tally
from lamfa_jax.auditing.walk import REPLICATES, count_prefixes, walk
from lamfa_jax.checks import check_count
from lamfa_jax.devices import choose_devices
from lamfa_jax.kernels.levels import cached_rows
from lamfa_jax.learners.api import MAX_LEN, is_as_made, longest_prefix
from lamfa_jax.learners.limits import Limits
from lamfa_jax.learners.options import MAX_BATCH
from lamfa_jax.progress import Progress, silent
from lamfa_jax.results.audit import Audit, AuditSettings
from lamfa_jax.teachers.huggingface.writer import Writer
from lamfa_jax.teachers.inspection import DEFAULT_MAX_LEN, make_teacher
from lamfa_jax.teachers.language_model import LanguageModel
from lamfa_jax.teachers.placement import mesh_of, on_one_host_if_small
from lamfa_jax.teachers.vocabulary import OMITTED, Omitted, resolve_framing

PLAIN_SAMPLES = 100_000  # By default, conformance has half the error of so many plain samples...
WALK_FLOPS = 1e11  # ...as far as this buys: some seconds of one core.
PILOT_SAMPLES, FEWEST_SAMPLES = 2_000, 256
MAX_ENUMERATED = 100_000  # Legal prefixes. Up to so many, all are read.
MAX_LEVEL_CELLS = 2**23  # Prefixes of one length, times symbols: 64 MB in each array.
PAIRS, WALKS, BEAM = 100, 256, 256  # Each shrinks with a sample of under `PILOT_SAMPLES`.


@on_one_host_if_small
def audit(
    params: Any,
    apply_fn: Callable[..., Any],
    intended: Any,
    *,
    start: Any = None,
    accepting: Any = None,
    symbols: Sequence[str | None] | None = None,
    bos_id: int | Omitted | None = OMITTED,
    eos_id: int | Sequence[int] | Omitted | None = OMITTED,
    prompt: Sequence[int] = (),
    max_len: int | None = None,
    length: int | None = None,
    num_samples: int | None = None,
    seed: int = AuditOptions.seed,
    min_prob: float | None = None,
    threshold: float = AuditOptions.threshold,
    time_limit: float | None = AuditOptions.time_limit,
    progress: Progress | None = None,
    batch_size: int | None = None,
    mesh: Mesh | None = None,
) -> Audit:
    """Measures how far a model is from the rule that it was meant to learn, and shows where.

    The model and the arguments that are not listed here are those of `extract_dfa`.

    Args:
      intended: A regex, a JSON Schema, a `DFA`, an automaton's file, or a table of edges (from,
        symbol, to) as a file, a data frame or a list.
      start: The table's start state; by default, where its first edge begins.
      accepting: The table's states in which a word may end; by default all.
      max_len: The longest word to follow. By default 88, or twice the way to the rule's farthest
        state if that is more, within the model's context.
      num_samples: Prefixes of probability 1 / `num_samples` or more are all read, and the others
        sampled at that rate. By default it suits the model's cost and the variance.
      min_prob: An illegal step is listed if it is likelier than this; by default 0.0001.
        Conformance counts the others too.
      threshold: In the compression and distinction tests, the model accepts a likelier step.

    Raises:
      ValueError: As `extract_dfa` does, and if `intended` has unknown symbols, is
        nondeterministic or has an empty language.
    """
    floor = AuditOptions.min_prob if min_prob is None else min_prob
    options = AuditOptions(
        num_samples=num_samples,
        seed=seed,
        min_prob=floor,
        threshold=threshold,
        time_limit=time_limit,
    )
    if isinstance(apply_fn, Writer):
        if is_as_made(symbols, bos_id, eos_id, prompt, length):
            rule_of = intended, start, accepting
            return _audit_writer(apply_fn, rule_of, options, max_len, progress or silent)
        apply_fn = apply_fn.characters()
    model = apply_fn if isinstance(apply_fn, LanguageModel) else None
    if model and model.apply_layers:
        apply_fn = dataclasses.replace(model, apply=model.apply_layers)
    framing = resolve_framing(model, bos_id, eos_id, prompt)
    longest = longest_prefix(max_len, length, endless=not framing.eos_ids)
    check_count("batch_size", batch_size, 1, MAX_BATCH, optional=True)
    mesh, progress = mesh_of(params, mesh), progress or silent
    limits = Limits(time_limit, choose_devices(mesh).agreed)
    progress("inspecting", 0, 1)
    inspected = functools.partial(make_teacher, params, apply_fn, symbols, framing, longest)
    inspected = functools.partial(inspected, batch_size=batch_size, mesh=mesh)
    teacher = inspected(expired=limits.expired)
    alphabet = teacher.vocabulary.symbols
    rule = make_rule(intended, alphabet, start, accepting, whole=not teacher.spells_text)
    has_room = teacher.spells_text or teacher.max_len == DEFAULT_MAX_LEN
    if longest is None and has_room and teacher.max_len < 2 * rule.depth:
        teacher = inspected(expired=limits.expired, least_len=min(2 * rule.depth, MAX_LEN))
    if is_stream := teacher.endless and length is None:
        rule = rule.of_prefixes()
    subject = Subject(teacher, rule, length or teacher.max_len, floor, limits.expired)
    with jax.set_mesh(None):  # The caller's mesh is for the model.
        return _audit(subject, options, limits, progress, is_stream=is_stream)


def _audit_writer(
    writer: Writer,
    rule: tuple[Any, Any, Any],
    options: AuditOptions,
    max_len: Any,
    progress: Progress,
) -> Audit:
    """The tests of states ask much about characters, which only a small model can afford."""
    check_count("max_len", max_len, 1, MAX_LEN, optional=True)
    limits = Limits(options.time_limit)
    found = audit_answers(writer, rule, options, max_len, limits, progress)
    if not writer.is_small or len(writer.starts) > 1 or limits.stop_reason != "converged":
        return found
    with contextlib.suppress(ValueError):  # It may write none of the rule's characters.
        model = writer.characters(limits.expired)
        settings: Any = vars(options) | {"time_limit": max(limits.left, 1e-9), "max_len": max_len}
        tests = audit(None, model, rule[0], start=rule[1], accepting=rule[2], **settings)
        measures: Any = {"state_tests": tests.state_tests, "next_steps": tests.next_steps}
        tokens = found.tokens | {"states": sum(tests.tokens.values())}
        found = dataclasses.replace(found, **measures, tokens=tokens, seconds=limits.seconds)
    return found


def _audit(
    subject: Subject, options: AuditOptions, limits: Limits, progress: Progress, *, is_stream: bool
) -> Audit:
    teacher, rng = subject.teacher, np.random.default_rng(options.seed)
    tokens = {"inspection": teacher.tokens_read}

    @contextlib.contextmanager
    def stage(name: str, deadline: float) -> Iterator[None]:
        """One that runs out of time gives nothing."""
        progress(name, 0, 1)
        limits.enter(deadline)
        with contextlib.suppress(TimeoutError):
            yield
        tokens[name] = teacher.tokens_read - sum(tokens.values())

    with stage("conformance", 0.6):
        tally, num_samples = _survey(rng, subject, options.num_samples, progress)

    def scaled(count: int, least: int = 1) -> int:
        return max(min(count * num_samples // PILOT_SAMPLES, count), least)

    words, tests, steps, probes = [], None, [], []
    with stage("violations", 0.7):
        exits = tally.exits(violations.LISTED)
        words = violations.likeliest_violations(
            subject, exits, scaled(BEAM), complete=not is_stream
        )
    with stage("next steps", 0.8):
        steps = world_model.next_steps(rng, subject, scaled(WALKS))
    with stage("states", 0.92):
        if pairs := scaled(PAIRS, least=0):
            tests = world_model.state_tests(rng, subject, tally.prefixes, pairs, options.threshold)
    with stage("probes", 0.97):
        probes = probe_layers(rng, subject, tally.prefixes[: scaled(MAX_PREFIXES)])
    false, missing = tally.false_edges(), tally.missing_edges()
    used = vars(options) | {"num_samples": num_samples, "max_len": subject.horizon}
    return Audit(
        **vars(tally.conformance()),
        violations=tuple(words),
        false_edges=tuple(false[:MAX_EDGES]),
        num_false_edges=len(false),
        missing_edges=tuple(missing[:MAX_EDGES]),
        num_missing_edges=len(missing),
        state_tests=tests,
        next_steps=tuple(steps),
        probes=tuple(probes),
        states_reached=tally.states_reached,
        notes=(*teacher.notes, *subject.rule.notes),
        stop_reason=limits.stop_reason,
        settings=AuditSettings(**used),
        tokens=tokens,
        seconds=limits.seconds,
        state_names=subject.rule.names,
        intended=subject.rule.dfa,
    )


def _survey(
    rng: np.random.Generator, subject: Subject, num_samples: int | None, progress: Progress
) -> tuple[Tally, int]:
    """A walk with so many samples, or else a pilot and then as many as its variance asks for."""
    teacher = subject.teacher
    affordable = WALK_FLOPS * teacher.batcher.scale / teacher.flops_per_token  # In tokens.
    widest = max(MAX_LEVEL_CELLS // teacher.num_symbols, REPLICATES)

    def tallied(count: int, exhaustive: bool = False) -> Tally:
        tally = Tally(rng, subject, count)
        with contextlib.suppress(TimeoutError):
            for level in walk(rng, subject, count, exhaustive=exhaustive):
                tally.add(level)
                progress("conformance", level.words.shape[1], subject.horizon)
            tally.finished = True
        return tally

    if num_samples is not None:
        return tallied(count := min(num_samples, widest)), count
    count = min(int(np.clip(affordable / 100, FEWEST_SAMPLES, PILOT_SAMPLES)), widest)
    most = int(min(MAX_ENUMERATED, widest, affordable / subject.horizon))
    before, pilot = teacher.tokens_read, tallied(count, count_prefixes(subject, most) <= most)
    share = pilot.conformance().conformance
    variance = max(share * (1 - share), 1 / PLAIN_SAMPLES) / PLAIN_SAMPLES
    bought = count * affordable / (teacher.tokens_read - before)
    if count <= (cached := cached_rows(teacher)) < bought:  # Wider levels read whole prefixes.
        bought = max(cached, bought / subject.horizon)
    more = int(min(count * 4 * pilot.error**2 / variance, bought, widest, PLAIN_SAMPLES))
    if pilot.finished and more >= 2 * count and (tally := tallied(more)).finished:
        return tally, more
    return pilot, count
