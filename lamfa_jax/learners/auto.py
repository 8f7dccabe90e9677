"""The default method, which measures against the model and never sees the true language."""

from lamfa_jax.learners import ablation, simple, starts
from lamfa_jax.learners.answer import Answer
from lamfa_jax.learners.candidates import Candidates
from lamfa_jax.learners.clustering import from_clusters
from lamfa_jax.learners.faithful import SEARCH_NODES, faithful_pdfa
from lamfa_jax.learners.objective import Objective
from lamfa_jax.learners.outputs import make_pdfa
from lamfa_jax.learners.questioning import learn_exactly, learn_from_sample, outgrows
from lamfa_jax.learners.rule import Rule
from lamfa_jax.learners.search import Search
from lamfa_jax.learners.sizing import NO_DIVERGENCE, Sizing
from lamfa_jax.learners.study import Study

_FIRST_SIZE = 24
_SEARCH_NODES = {"simple": 8_000, "faithful": SEARCH_NODES}
_SEARCH_CELLS = 2**21  # Nodes times symbols.
_WORTH_ANOTHER_ROUND = 0.9
_GROWING = (
    "the rule keeps growing with the length of the strings: it has {states} states at "
    "max_len={max_len}, as a language that is not regular would"
)


def extract_auto(study: Study) -> Answer:
    """Searches by fit and by questions, then chooses among all that either found."""
    faithful = study.options.select == "faithful"
    tree = study.sample.tree if faithful else study.legal
    nodes = min(_SEARCH_NODES[study.options.select], _SEARCH_CELLS // tree.num_symbols)
    search = Search(Objective(tree.thinned(study.rng, nodes)), study.limits.expired)
    candidates = Candidates(study)
    questioning = ablation.runs("questions")
    outcome = learn_exactly(study, candidates) if questioning else None
    growing = outcome is not None and outgrows(study, outcome.rule)
    exact = outcome.rule if outcome and outcome.exact and not growing else None
    sizing = Sizing(study)
    _search_by_fit(study, search, sizing, exact)
    if not exact or not exact.cyclic:
        _add_frontier(study, search, candidates)
        last = learn_from_sample(study, candidates) if questioning else None
        study.progress("choosing", 0, 1)
        if last and not faithful:
            search.descend(search.objective.fit(last.delta))
            _add_frontier(study, search, candidates)
        if knee := candidates.knee():
            search.descend(search.objective.fit(knee.rule.delta))
    tables = search.frontier()
    rules = _add_frontier(study, search, candidates)
    frontier = [(t.kl, make_pdfa(study, r, t.totals)) for t, r in zip(tables, rules, strict=True)]

    by_fit = rules[tables.index(sizing.choose(tables))]
    notes: tuple[str, ...] = ()
    if faithful:
        pdfa = faithful_pdfa(study, by_fit.delta, exact)
    else:
        rule = simple.simple_rule(study, candidates, search.objective, by_fit, exact)
        pdfa = simple.with_probabilities(study, search.objective, rule, rules)
        notes = simple.length_note(study, rule)
    doubt = None
    # A length limit that the rule leaves out accounts for any number of further states.
    if outcome and not notes:
        if outcome.out_of_states:
            study.limits.reached("state_limit")
        if growing:
            doubt = _GROWING.format(states=len(outcome.rule), max_len=study.teacher.max_len)
    return Answer(pdfa, frontier, candidates, doubt, notes, exact=exact is not None)


def _search_by_fit(study: Study, search: Search, sizing: Sizing, exact: Rule | None) -> None:
    """Fills the frontier from each start, and doubles the size for as long as that pays."""
    objective, expired = search.objective, study.limits.expired
    largest, faithful = study.options.max_states, study.options.select == "faithful"
    size, covered = min(_FIRST_SIZE, largest), 1
    study.progress("searching", 0, largest)
    if exact:
        search.descend(objective.fit(exact.delta), polish_rounds=1)
        if not faithful and len(exact) >= size:
            return
    elif ablation.runs("clusters") and not expired():
        delta = from_clusters(study.options.seed, objective.tree, size, study.teacher.devices)
        search.descend(objective.fit(delta))
    behaviour = starts.BehaviourStart(objective.tree)
    while ablation.runs("behaviour") and not expired():
        study.progress("searching", size, largest)
        search.descend(objective.fit(behaviour.grow(size, expired)), down_to=covered // 2)
        if exact and not faithful:
            return
        if size == largest or not sizing.wants_more(search.frontier(), size):
            break
        size, covered = min(2 * size, largest), size
    # Merging alone leaves bumps in the frontier, and misses rare states. Splitting finds both.
    if not ablation.runs("split"):
        return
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
