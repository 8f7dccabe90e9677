"""The default method, which measures against the model and never sees the true language."""

import math

import numpy as np

from lamfa_jax.automata.explore import StateLimitError, explore
from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.extraction import length_limit, probes, starts
from lamfa_jax.extraction.answer import STATE_PRICE, Answer
from lamfa_jax.extraction.candidates import Candidates
from lamfa_jax.extraction.challenges import surviving
from lamfa_jax.extraction.objective import Objective
from lamfa_jax.extraction.outputs import fit_pdfa, make_pdfa
from lamfa_jax.extraction.questioning import Outcome, learn_exactly, learn_from_sample
from lamfa_jax.extraction.rule import Rule
from lamfa_jax.extraction.search import Search
from lamfa_jax.extraction.sizing import NO_DIVERGENCE, Sizing
from lamfa_jax.extraction.study import Study

_FIRST_SIZE = 24
_SEARCH_NODES = {"simple": 8_000, "faithful": 40_000}
_SEARCH_CELLS = 2**21  # Nodes times symbols.
_POLISH_CELLS = 2**25
_POLISH_ROUNDS = 5
_WORTH_ANOTHER_ROUND = 0.9
_NOTICEABLE = 0.01
_LENIENT_SHARES = (0.1, 0.02, 0.002)


def extract_auto(study: Study) -> Answer:
    """Searches by fit and by questions, then chooses among all that either found."""
    faithful = study.options.select == "faithful"
    tree = study.sample.tree if faithful else study.legal
    nodes = min(_SEARCH_NODES[study.options.select], _SEARCH_CELLS // tree.num_symbols)
    search = Search(Objective(tree.thinned(study.rng, nodes)), study.limits.expired)
    candidates = Candidates(study)
    outcome = learn_exactly(study, candidates)
    exact = outcome.rule if outcome and outcome.exact and not _outgrows(study, outcome) else None
    sizing = Sizing(study)
    _search_by_fit(study, search, sizing, exact)
    if not exact or not exact.cyclic:
        _add_frontier(study, search, candidates)
        learn_from_sample(study, candidates)
        if knee := candidates.knee():
            search.descend(search.objective.fit(knee.rule.delta))
    tables = search.frontier()
    rules = _add_frontier(study, search, candidates)
    frontier = [(t.kl, make_pdfa(study, r, t.totals)) for t, r in zip(tables, rules, strict=True)]

    by_fit = rules[tables.index(sizing.choose(tables))]
    notes: tuple[str, ...] = ()
    if faithful:
        by_fit = study.votes.harden(_polished_on_all(study, by_fit.delta))
        pdfa = fit_pdfa(study, _refined_by(study, by_fit, exact) if exact else by_fit, tree)
    else:
        rule = _simple_rule(study, candidates, by_fit, exact)
        pdfa = _with_probabilities(study, search.objective, rule, rules)
        if candidates.add(rule).mismatch.total < _NOTICEABLE:
            notes = _length_note(study, rule)
    # A length limit that the rule leaves out accounts for any number of further states.
    doubt = _doubt(study, outcome) if outcome and not exact and not notes else None
    return Answer(pdfa, frontier, candidates, doubt, notes, exact=exact is not None)


def _search_by_fit(study: Study, search: Search, sizing: Sizing, exact: Rule | None) -> None:
    """Fills the frontier from each start, and doubles the size for as long as that pays."""
    objective, expired = search.objective, study.limits.expired
    largest, faithful = study.options.max_states, study.options.select == "faithful"
    size, covered = min(_FIRST_SIZE, largest), 1
    if exact:
        search.descend(objective.fit(exact.delta), polish_rounds=1)
        if not faithful and len(exact) >= size:
            return
    elif not expired():
        delta = starts.from_clusters(study.options.seed, objective.tree, size)
        search.descend(objective.fit(delta))
    behaviour = starts.BehaviourStart(objective.tree)
    while not expired():
        study.progress("searching", size, largest)
        search.descend(objective.fit(behaviour.grow(size, expired)), down_to=covered // 2)
        if exact and not faithful:
            return
        if size == largest or not sizing.wants_more(search.frontier(), size):
            break
        size, covered = min(2 * size, largest), size
    # Merging alone leaves bumps in the frontier, and misses rare states. Splitting finds both.
    for _ in range(3 if faithful else 1):
        before = sizing.choose(search.frontier())
        grown = search.ascend(before, min(size, len(before) * 5 // 4 + 8))
        search.descend(grown, down_to=len(before) * 7 // 8, polish_rounds=1)
        chosen = sizing.choose(search.frontier())
        if chosen.kl > _WORTH_ANOTHER_ROUND * before.kl:
            break
    if faithful and len(chosen) == largest and chosen.kl > NO_DIVERGENCE:
        study.limits.reached("state_limit")


def _add_frontier(study: Study, search: Search, candidates: Candidates) -> list[Rule]:
    rules = [study.votes.harden(table.delta) for table in search.frontier()]
    for rule in rules:
        if study.limits.expired():
            break
        candidates.add(rule)
    return rules


def _simple_rule(study: Study, candidates: Candidates, by_fit: Rule, exact: Rule | None) -> Rule:
    """The model's exact rule if it has one, or else the knee, less an incidental length limit."""
    knee, tree = candidates.knee(), study.votes.tree
    if exact:
        if exact.cyclic or not knee or not knee.rule.cyclic:
            return exact
        kept = length_limit.is_part_of_rule(tree, knee.rule, exact, exact=True)
        return exact if kept else knee.rule
    if not knee:
        return _covering_most(study, by_fit).minimize()
    if knee.rule.cyclic and math.isfinite(study.horizon):
        limited = length_limit.up_to(knee.rule, int(study.longest))
        if len(limited) <= study.options.max_states:
            candidates.add(limited)
    for other in sorted(candidates.much_stricter(knee), key=lambda candidate: candidate.score):
        if length_limit.is_part_of_rule(tree, knee.rule, other.rule, exact=False):
            return other.rule
    return surviving(study, candidates, knee).rule


def _polished_on_all(study: Study, delta: np.ndarray) -> np.ndarray:
    """Aims the rare edges too, which the search's smaller tree never took.

    Each that points astray mixes the rest of its strings into the wrong states' outputs.
    """
    tree = study.sample.tree
    if len(tree) <= _SEARCH_NODES["faithful"] or study.limits.expired():
        return delta
    nodes = _POLISH_CELLS // (len(delta) + 2 * tree.num_symbols)
    search = Search(Objective(tree.thinned(study.rng, nodes)), study.limits.expired)
    return search.polish(search.objective.fit(delta), _POLISH_ROUNDS)[0].delta


def _refined_by(study: Study, rule: Rule, exact: Rule) -> Rule:
    """The rule's states, split so as to allow just what the model is known to allow."""
    if rule.minimize().key() == exact.key():
        return rule
    ours, theirs, allowed = rule.delta.tolist(), exact.delta.tolist(), exact.allowed.tolist()

    def successors(pair: tuple[int, int]) -> list[tuple[int, int]]:
        targets = zip(ours[pair[0]], theirs[pair[1]], allowed[pair[1]], strict=False)
        return [(q, r) if is_allowed else (0, 0) for q, r, is_allowed in targets]

    try:
        pairs, delta = explore((0, 0), successors, max_states=study.options.max_states)
    except StateLimitError:
        return exact
    return Rule(delta.astype(np.intp), exact.allowed[[r for _, r in pairs]], exact.endless)


def _covering_most(study: Study, rule: Rule) -> Rule:
    """Where no rule explains the model, one that errs by allowing too much is the more useful."""
    for share in _LENIENT_SHARES:
        if study.votes.mismatch(rule).leak > _NOTICEABLE:
            rule = study.votes.harden(rule.delta, share)
    return rule


def _length_note(study: Study, rule: Rule) -> tuple[str, ...]:
    """Says so if the rule goes on where the model, often enough to matter, does not."""
    within, whole = (study.votes.mismatch(rule, h).total for h in (study.horizon, math.inf))
    if whole - within < _NOTICEABLE:
        return ()
    return (
        f"the model avoids words much longer than {study.longest:.0f} symbols, as after training "
        'on short ones; the rule leaves that limit out, and select="faithful" keeps it',
    )


def _with_probabilities(study: Study, objective: Objective, rule: Rule, rules: list[Rule]) -> PDFA:
    """The rule's own states, or a table from the frontier with the same rule that fits better."""
    alike = [rule, *(other for other in rules if other.minimize().key() == rule.key())]
    best = min(alike, key=lambda r: objective.fit(r.delta).kl + STATE_PRICE * len(r))
    return fit_pdfa(study, best, study.legal)


def _outgrows(study: Study, outcome: Outcome) -> bool:
    """Whether telling the states apart takes words nearly as long as the model was asked."""
    rule = outcome.rule
    suffixes = probes.separating_suffixes(rule)
    needed = max(
        len(prefix) + 1 + max(map(len, [(), rule.ending(state) or (), *suffixes[state]]))
        for state, prefix in rule.access.items()
    )
    return rule.cyclic and len(rule) > 4 and needed > 0.9 * study.teacher.max_len


def _doubt(study: Study, outcome: Outcome) -> str | None:
    if outcome.out_of_states:
        study.limits.reached("state_limit")
    if _outgrows(study, outcome):
        return (
            f"the rule keeps growing with the length of the strings: it has {len(outcome.rule)} "
            f"states at max_len={study.teacher.max_len}, as a language that is not regular would"
        )
    return None
