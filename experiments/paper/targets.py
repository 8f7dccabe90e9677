"""Checks the records against our targets for the paper's 15 cells, and lists each miss."""

import dataclasses
from collections.abc import Iterator

from experiments.paper import published
from experiments.paper.plan import METHODS, NETWORK
from experiments.paper.records import OURS, Automaton, Cell
from experiments.paper.results import MAIN_PARTS, Results, Table, rate

MAX_MINUTES, MAX_GB = 45, 4
LEAST_EXACT, SEEDS, GOOD_SEEDS = 11, 3, 2
DATES, LEAST_DATES = "mdY", 99
CE_MARGIN = 0.05
CE_EXEMPT = "alter"  # Its nine held-out strings make the figure a matter of the split.


@dataclasses.dataclass(frozen=True)
class Check:
    target: str
    measured: str
    met: bool | None  # None if the records do not decide it.
    misses: list[str]


def check_all(results: Results) -> list[Check]:
    return [_budget(results), _exact(results), _dates(results), *_against_published(results)]


def table(checks: list[Check]) -> Table:
    outcomes = {True: "met", False: "MISSED", None: "too few runs to say"}
    rows = [[check.target, check.measured, outcomes[check.met]] for check in checks]
    return Table(["target", "measured", "outcome"], rows)


def _cells(seed: int) -> list[Cell]:
    return [Cell(language, model, OURS, seed) for language, model in published.CELLS]


def _run(results: Results, cells: list[Cell], part: str) -> Iterator[tuple[Cell, Automaton | None]]:
    """Those that were tried. None stands for a failure."""
    return ((cell, results.get(cell, part)) for cell in cells if results.record(cell, part))


def _budget(results: Results) -> Check:
    texts, misses, reused = [], [], False
    for seed in results.seeds():
        cells = _cells(seed)
        needed = (results.record(cell, part) for cell in cells for part in (NETWORK, *METHODS))
        if all(x and not x.error and x.steps is None for x in needed):  # A trial is too quick.
            minutes = sum(results.total_seconds(cell) or 0 for cell in cells) / 60
            parts = (results.record(cell, part) for cell in cells for part in MAIN_PARTS)
            peak = max(record.peak_bytes for record in parts if record) / 1e9
            reused |= any(results.get(cell, NETWORK).reused for cell in cells)
            texts.append(f"seed {seed}: {minutes:.1f} min, {peak:.1f} GB")
            if minutes >= MAX_MINUTES or peak >= MAX_GB:
                misses.append(f"The grid passes its budget with {texts[-1]}")
    note = "; reused networks count with their recorded time, but not their memory" * reused
    target = f"One seed of the grid takes under {MAX_MINUTES} minutes and {MAX_GB} GB"
    measured = "; ".join(texts) + note if texts else "no seed is complete and fully trained"
    return Check(target, measured, not misses if texts else None, misses)


def _in_most_seeds(outcomes: list[bool | None]) -> bool | None:
    """Whether 2 in 3 seeds are good. None is a seed that its missing cells leave open."""
    count = max(len(outcomes), SEEDS)
    needed = count * GOOD_SEEDS / SEEDS
    if outcomes.count(True) >= needed:
        return True
    return False if count - outcomes.count(False) < needed else None


def _difference(found: Automaton) -> str:
    words = (("accepts", found.wrongly_accepted), ("rejects", found.wrongly_rejected))
    return " and ".join(f"{verb} `{word!r}`" for verb, word in words if word is not None)


def _exact(results: Results) -> Check:
    texts, misses, outcomes = [], [], []
    for seed in results.seeds():
        cells = [cell for cell in _cells(seed) if cell.language != DATES]
        tried = list(_run(results, cells, "auto"))
        wrong = [(cell, found) for cell, found in tried if not (found and found.exact)]
        for cell, found in wrong:
            how = f"is not exact: it {_difference(found)} ({found.verdict})" if found else "failed"
            misses.append(f"{cell}: auto {how}")
        exact = len(tried) - len(wrong)
        texts.append(f"seed {seed}: {exact} of {len(tried)}")
        possible = len(cells) - len(wrong) >= LEAST_EXACT
        outcomes.append(True if exact >= LEAST_EXACT else None if possible else False)
    target = f"auto is exact in {LEAST_EXACT} of the 12 binary cells, in 2 of 3 seeds"
    return Check(target, "; ".join(texts), _in_most_seeds(outcomes), misses)


def _dates(results: Results) -> Check:
    texts, misses, outcomes = [], [], []
    for seed in results.seeds():
        cells = [cell for cell in _cells(seed) if cell.language == DATES]
        tried, good = list(_run(results, cells, "auto")), 0
        for cell, found in tried:
            if not found:
                misses.append(f"{cell}: auto failed")
            elif found.wrongly_accepted is not None:
                misses.append(f"{cell}: auto accepts `{found.wrongly_accepted!r}`")
            elif (share := found.recall_members or 0) < LEAST_DATES:
                misses.append(f"{cell}: auto accepts {rate(share)}% of real dates")
            else:
                good += 1
        texts.append(f"seed {seed}: {good} of {len(tried)}")
        outcomes.append(True if good == len(cells) else None if good == len(tried) else False)
    target = (
        f"On {DATES}, auto is 100% valid and accepts {LEAST_DATES}% of real dates, "
        "with all three models, in 2 of 3 seeds"
    )
    return Check(target, "; ".join(texts), _in_most_seeds(outcomes), misses)


def _against_published(results: Results) -> Iterator[Check]:
    """Each of these must hold in every cell, with every seed that was run."""
    cells = [cell for seed in results.seeds() for cell in _cells(seed)]
    for field, where in (("valid", "in distribution"), ("valid_ood", "out of distribution")):
        tried, misses = list(_run(results, cells, "auto")), []
        for cell, found in tried:
            theirs = getattr(published.figures(cell.language, cell.model, "lamfa"), field)
            if not (found and getattr(found, field) >= theirs):  # NaN is a miss.
                ours = f"is {rate(getattr(found, field))}% valid" if found else "failed"
                misses.append(f"{cell}: auto {ours} {where}, against {rate(theirs)}%")
        target = f"auto is at least as valid as the published LaMFA, {where}"
        yield _in_every_cell(target, len(cells), len(tried), misses)
    cells = [cell for cell in cells if cell.language != CE_EXEMPT]
    tried, misses = list(_run(results, cells, "faithful")), []
    for cell, found in tried:
        theirs = published.figures(cell.language, cell.model, "lamfa").cross_entropy or 0
        if not (found and found.cross_entropy <= theirs + CE_MARGIN):
            ours = f"has a cross-entropy of {found.cross_entropy:.3f}" if found else "failed"
            network = results.get(cell, NETWORK)
            beside = f"; its network has {network.cross_entropy:.3f}" if network else ""
            misses.append(f"{cell}: faithful {ours}, against {theirs:.2f}{beside}")
    target = (
        f"The faithful automaton's cross-entropy is at most {CE_MARGIN} above the published "
        f"LaMFA's, in distribution, {CE_EXEMPT} aside"
    )
    yield _in_every_cell(target, len(cells), len(tried), misses)


def _in_every_cell(target: str, wanted: int, tried: int, misses: list[str]) -> Check:
    met = False if misses else True if tried == wanted > 0 else None
    return Check(target, f"{tried - len(misses)} of {tried} runs", met, misses)
