"""Walks a model's answers beside a rule, token by token: exactly where likely, and else sampled.

The model is asked only about prefixes that still obey the rule. Trying a next token on the rule
costs next to nothing, so far more are tried than are followed.
"""

import collections
import dataclasses
import functools
import math
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from lamfa_jax.automata.text_dfa import TextDFA
from lamfa_jax.results.answers import PromptShare
from lamfa_jax.results.audit import Conformance
from lamfa_jax.teachers.deadline import Expired, until
from lamfa_jax.teachers.huggingface.writer import Writer

REPLICATES = 8  # Independent samples of the unlikely prefixes, whose spread gives the interval.
MAX_LEN, MAX_BRACKETED = 160, 1_000  # Characters, by default. The second is for JSON and the like.
_OPENINGS = ("{", "[", "<", "`")
TRIED = 50  # Next tokens, for each sample that a prefix stands for.
_FAINTEST = 1e-5  # A likelier next token is always tried, if the prefix is likely enough.
_NEGLIGIBLE = 0.25  # Of one sample's weight. Less than this goes on only by chance.
_STRAGGLERS = 3.5
_ROUNDING = 1e-6
_ENDING_TOKENS, _ENDING_ODDS = 24, 0.02
OBEYED, BROKEN, UNFINISHED = range(3)


class Prefix(NamedTuple):
    prompt: int
    tokens: tuple[int, ...] = ()
    text: str = ""
    held: bytes = b""
    reach: float = 1.0  # The probability of its tokens, given the prompt.
    state: int = 0  # Of the rule, at its end or before its first illegal step...
    broken_at: int | None = None  # ...which is here. At `len(text)`, it stops too soon.
    ended: bool = False
    last: float = 1.0  # The probability of its last token.

    @property
    def step(self) -> tuple[int, str | None]:
        """The state and the illegal character; None is stopping."""
        return self.state, self.text[self.broken_at :][:1] or None


@dataclasses.dataclass
class Survey:
    """The shares are of all answers, each prompt counting alike."""

    num_samples: int
    estimates: np.ndarray  # [P, R, 3] of each outcome.
    certain: np.ndarray  # [P, 3] what was seen of each.
    answers: dict[str, float]  # That obey the rule.
    cut_off: dict[str, float]
    exits: list[tuple[Prefix, float]]  # With the shares that they stand for.
    flows: dict[tuple[int, str | None], float]  # Along each step of the rule, legal or not.
    abandoned: float = 0.0  # Unfinished, though within `max_len`.
    tokens: int = 0  # That the model read.
    seconds: float = 0.0
    finished: bool = False

    def conformance(self, prompt: int | None = None) -> Conformance:
        rows = slice(None) if prompt is None else slice(prompt, prompt + 1)
        estimates, certain = self.estimates[rows], self.certain[rows].mean(axis=0)
        shares = (estimates / estimates.sum(axis=2, keepdims=True).clip(1e-300)).mean(axis=0)
        low, high = certain[OBEYED] * (1 - _ROUNDING), 1 - certain[BROKEN] * (1 - _ROUNDING)
        obeyed, count = min(max(shares[:, OBEYED].mean(), low), high), len(shares)
        samples = self.num_samples * len(estimates) / len(self.estimates)
        # By the rule of three, what no sample met may be up to 3 in `samples` of the rest.
        margin = 3 * max(1 - certain.sum(), 0) / max(samples, count)
        if count > 1:
            margin += stdtrit(count - 1, 0.975) * shares[:, OBEYED].std(ddof=1) / math.sqrt(count)
        margin = margin if self.finished else 1
        return Conformance(
            conformance=float(obeyed),
            conformance_bounds=(float(low), float(high)),
            conformance_interval=(
                float(max(obeyed - margin, low)),
                float(min(obeyed + margin + self.abandoned, high)),
            ),
            unfinished=float(shares[:, UNFINISHED].mean()),
            outside=0.0,
        )

    def by_prompt(self, writer: Writer) -> tuple[PromptShare, ...]:
        each = ((start.title, self.conformance(at)) for at, start in enumerate(writer.starts))
        return tuple(PromptShare(title, x.conformance, x.conformance_interval) for title, x in each)

    @property
    def margin(self) -> float:
        """How far the interval of conformance reaches from its estimate."""
        found = self.conformance()
        return max(abs(end - found.conformance) for end in found.conformance_interval)


@dataclasses.dataclass(frozen=True)
class Walker:
    writer: Writer
    rule: TextDFA
    max_len: int | None
    expired: Expired

    def survey(
        self, rng: np.random.Generator, num_samples: int, replicates: int = REPLICATES
    ) -> Survey:
        """Follows each prefix that one in `num_samples` answers has, and others at that rate."""
        count, before = len(self.writer.starts), self.writer.reader.tokens_read
        began = time.monotonic()
        found = Survey(
            num_samples,
            np.zeros((count, replicates, 3)),
            np.zeros((count, 3)),
            answers=collections.defaultdict(float),
            cut_off=collections.defaultdict(float),
            exits=[],
            flows=collections.defaultdict(float),
        )
        level = [(Prefix(prompt), np.ones(replicates)) for prompt in range(count)]
        rate, unread = max(num_samples / count, replicates), dict(enumerate(level))
        depth, patience = 0, math.inf
        with until(self.expired):
            while level and (depth := depth + 1) <= patience:
                going: list[list] = [[] for _ in level]
                for at, probs in self.writer.read([prefix[:2] for prefix, _ in level]):
                    going[at] = self._tried(rng, found, *unread.pop(at), probs, rate)
                by_prompt = collections.defaultdict(list)
                for child in (child for children in going for child in children):
                    by_prompt[child[0].prompt].append(child)
                level = [x for some in by_prompt.values() for x in _followed(rng, some, rate)]
                unread = dict(enumerate(level))
                # The last few cost a call of the model for each token, and may never end.
                if sum(weights.mean() for _, weights in level) * rate < _STRAGGLERS:
                    patience = min(patience, 2 * depth + 8)
            found.finished = True
        for prefix, weights in unread.values():
            found.estimates[prefix.prompt, :, UNFINISHED] += weights
            found.cut_off[prefix.text] += (share := float(weights.mean()) / count)
            found.abandoned += share
        found.tokens = self.writer.reader.tokens_read - before
        found.seconds = time.monotonic() - began
        return found

    def _tried(
        self,
        rng: np.random.Generator,
        found: Survey,
        prefix: Prefix,
        weights: np.ndarray,
        probs: np.ndarray,
        rate: float,
    ) -> list[tuple[Prefix, np.ndarray]]:
        """Counts the next tokens that end or break the rule, and gives those that go on."""
        probs, weight = probs / probs.sum(dtype=np.float64), float(weights.mean())
        least = min(max(1 / (TRIED * rate * weight), _FAINTEST), 1 / TRIED)
        likely = np.flatnonzero(probs >= least)
        drawn, each = _systematic(rng, np.where(probs < least, probs, 0), 1 / least)
        drawn, times = np.unique(drawn, return_counts=True)
        tokens, odds = np.append(likely, drawn), np.append(probs[likely], times * each)
        outcomes, going, share = np.zeros(3), [], weight / len(found.certain)
        room = self.writer.starts[prefix.prompt].room
        for token, odd in zip(tokens.tolist(), odds.tolist(), strict=True):
            child = self._after(prefix, token, float(probs[token]), found.flows, share * odd)
            longest = self.max_len or (
                MAX_BRACKETED if child.text.lstrip().startswith(_OPENINGS) else MAX_LEN
            )
            if child.broken_at is not None and child.broken_at <= longest:
                outcome = BROKEN
                found.exits.append((child, share * odd))
            elif child.ended and len(child.text) <= longest:
                outcome = OBEYED
                found.answers[child.text] += share * odd
            elif len(child.text) > longest or len(child.tokens) > min(room, 4 * longest + 8):
                outcome = UNFINISHED
                found.cut_off[child.text] += share * odd
            else:
                going.append((child, weights * odd))
                continue
            outcomes[outcome] += odd
            found.certain[prefix.prompt, outcome] += child.reach
        found.estimates[prefix.prompt] += np.outer(weights, outcomes)
        if len(found.exits) > 200_000:
            found.exits = sorted(found.exits, key=lambda x: -x[0].reach)[:50_000]
        return going

    def _after(self, prefix: Prefix, token: int, prob: float, flows: dict, share: float) -> Prefix:
        tokens, state, broken_at = (*prefix.tokens, token), prefix.state, prefix.broken_at
        text, held, ended = self.writer.written(prefix.prompt, tokens, prefix.held)
        if broken_at is None:
            for at, character in enumerate([*text, None][: len(text) + ended]):
                flows[state, character] += share
                target = self.rule.step(state, character) if character else -1
                if target >= 0:
                    state = target
                elif character or not self.rule.accepting[state]:
                    broken_at = len(prefix.text) + at
                    break
        text, reach = prefix.text + text, prefix.reach * prob
        return Prefix(prefix.prompt, tokens, text, held, reach, state, broken_at, ended, prob)

    def completed(self, exits: Sequence[Prefix]) -> list[Prefix]:
        """Each goes on by its likeliest tokens, until it ends or they no longer stand out."""
        found, going = list(exits), [at for at, prefix in enumerate(exits) if not prefix.ended]
        with until(self.expired):
            for _ in range(_ENDING_TOKENS):
                asked, going = going, []
                for place, probs in self.writer.read([found[at][:2] for at in asked]):
                    at, token = asked[place], int(probs.argmax())
                    longer = self._after(found[at], token, float(probs[token]), {}, 0)
                    if longer.ended or longer.reach >= _ENDING_ODDS * exits[at].reach:
                        found[at] = longer
                        has_room = len(longer.tokens) <= self.writer.starts[longer.prompt].room
                        going += [at] * (has_room and not longer.ended)
        return found

    def likeliest(self, exits: Iterable[Prefix], count: int, endings: int) -> list[Prefix]:
        """The likeliest texts that break the rule, each with its share of all answers as `reach`.

        Only the first `endings` are completed.
        """
        exits = sorted(exits, key=lambda prefix: -prefix.reach)[: count * len(self.writer.starts)]
        texts: dict[tuple[str, bool], Prefix] = {}
        for prefix in [*self.completed(exits[:endings]), *exits[endings:]]:
            first = texts.get(key := (prefix.text, prefix.ended), prefix._replace(reach=0))
            texts[key] = first._replace(reach=first.reach + prefix.reach / len(self.writer.starts))
        return sorted(texts.values(), key=lambda prefix: -prefix.reach)[:count]


@functools.cache
def anything() -> TextDFA:
    return TextDFA.from_regex(r"[\s\S]*")


def _followed(
    rng: np.random.Generator, going: list[tuple[Prefix, np.ndarray]], rate: float
) -> list[tuple[Prefix, np.ndarray]]:
    """In order of state, a systematic sample keeps each state's share all but exactly."""
    going = sorted(going, key=lambda child: child[0].state)
    weights = np.array([child[1] for child in going])
    rest = np.flatnonzero([child[0].reach * rate < 1 for child in going])
    for column in weights.T:
        drawn, each = _systematic(rng, column[rest], rate / weights.shape[1])
        column[rest] = np.bincount(drawn, minlength=len(rest)) * each
    return [(prefix, row) for (prefix, _), row in zip(going, weights, strict=True) if row.any()]


def _systematic(
    rng: np.random.Generator, weights: np.ndarray, density: float
) -> tuple[np.ndarray, float]:
    """Evenly spaced draws, `density` to each unit of weight, and the weight of each."""
    sums = np.cumsum(weights)
    total = float(sums[-1]) if len(sums) else 0.0
    each = max(total / max(math.ceil(total * density), 1), _NEGLIGIBLE / density)
    return sums.searchsorted(np.arange((1 - rng.random()) * each, total, each)), each
