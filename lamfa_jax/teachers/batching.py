"""The shape of each call of a model: a few fixed ones, so that little is compiled."""

import collections
import dataclasses
import logging
import sys
from typing import NamedTuple

from lamfa_jax.devices import Devices, says_out_of_memory
from lamfa_jax.teachers.outputs import ModelError

SMALL_BATCH = 32
LARGE_BATCH = 512
_BATCH_LOGITS = 2**24  # A batch holds at most this many logits...
_BATCH_FLOPS = 2e10  # ...and about this much work, so that a time limit is noticed.
# A CPU is fastest on a batch that stays in its cache, yet fills its matrix products.
_CACHED_FLOPS = 3e8
_CACHED_BYTES = 2**22
_FEWEST_TOKENS = 1_500
_FEWEST_STEPS = 128
_ACCELERATOR = 16  # Times what a CPU is given.
# What a compilation, a call and the least token cost, as the products that a CPU does in that time.
_COMPILATION_FLOPS, _CALL_FLOPS, _TOKEN_FLOPS = 1e10, 1e7, 8e3


class Shape(NamedTuple):
    rows: int
    tokens: int


@dataclasses.dataclass(eq=False)
class Batcher:
    """Sizes are powers of two on each device, unless the user gave `batch_size`."""

    devices: Devices | None  # None for a model that is not jitted, and so takes any shape.
    flops_per_token: float
    logits_per_token: int
    longest: int  # The most tokens in a row.
    batch_size: int | None = None
    reads_once: bool = False  # Of each row, only the end is new to the model.
    # For each shape that is not compiled, the work that it would have saved so far.
    wasted: dict[Shape, float] = dataclasses.field(
        default_factory=lambda: collections.defaultdict(float)
    )
    _compiled: list[Shape] = dataclasses.field(default_factory=list)
    _fits: int = sys.maxsize  # Lowered when a batch runs out of memory.

    @property
    def unit(self) -> int:
        """Every size is a multiple of this."""
        return self.devices.mesh.size if self.devices else 1

    @property
    def scale(self) -> int:
        """The model's hardware, counted in CPUs."""
        return self.unit * (1 if not self.devices or self.devices.on_cpu else _ACCELERATOR)

    def shape(self, count: int, tokens: int) -> Shape:
        """The shape of the batches for `count` rows of up to `tokens` tokens.

        A small model spends more on compiling than on reading. So a shape that is at hand
        serves, the longest row's at first, until its padding has cost as much as compiling
        the best one would: the rent-or-buy rule, which at worst doubles the least cost.
        """
        best = self._best(count, tokens)
        if not self.devices:
            return best

        def cost(shape: Shape) -> float:
            work = shape.rows * shape.tokens * max(self.flops_per_token, _TOKEN_FLOPS) / self.scale
            return -(-count // shape.rows) * (work + _CALL_FLOPS)

        at_hand = [*self._compiled, self._best(1, max(self.longest, tokens))]
        rented = min((shape for shape in at_hand if shape.tokens >= tokens), key=cost)
        self.wasted[best] += max(cost(rented) - cost(best), 0)
        if self.wasted[best] < _COMPILATION_FLOPS or cost(rented) <= cost(best):
            return rented
        self._compiled.append(best)
        return best

    def step_rows(self, cache_bytes: int) -> int:
        """The rows in each batch of a model that carries a cache of this size for each."""
        if not self.devices:
            return self._limited(LARGE_BATCH, 1)
        wanted = min(max(_CACHED_FLOPS / 8 / self.flops_per_token, _FEWEST_STEPS), LARGE_BATCH)
        return self._limited(min(wanted, max(_CACHED_BYTES / max(cache_bytes, 1), 8)), 1)

    def halve(self, error: Exception, rows: int) -> None:
        """After `error` on a batch of `rows`, halves every later batch, or else raises."""
        if not is_out_of_memory(error):
            raise error
        if rows <= self.unit:
            raise ModelError(
                f"the model ran out of memory on a batch of {rows}, the smallest there is: "
                "lower max_len, or shard its parameters over more devices"
            ) from error
        self._fits = rows // 2
        self._compiled = [shape for shape in self._compiled if shape.rows <= self._fits]
        logging.getLogger(__name__).warning(
            "out of memory on %d rows; going on with %d", rows, self._fits
        )

    def _best(self, count: int, tokens: int) -> Shape:
        if not self.devices:
            return Shape(self._limited(LARGE_BATCH, tokens), tokens)
        cached = max(_CACHED_FLOPS / self.flops_per_token, _FEWEST_TOKENS) / tokens
        large = self._limited(min(cached, LARGE_BATCH), tokens)
        many = count > min(LARGE_BATCH // 3, 4 * large) and 4 * count > large
        return Shape(large if many else min(large, self._rounded(SMALL_BATCH)), tokens)

    def _limited(self, wanted: float, tokens: int) -> int:
        work = _BATCH_FLOPS / self.flops_per_token * (8 * tokens if self.reads_once else 1)
        # Devices that do not divide a batch may each hold all of its logits.
        logits = _BATCH_LOGITS * (self.devices.count if self.devices else 1) / self.unit
        room = min(logits / self.logits_per_token, work) / tokens
        each = max(int(min(wanted, room) * self.scale / self.unit), 1)
        return self._rounded(self.batch_size or self.unit << (each.bit_length() - 1))

    def _rounded(self, rows: int) -> int:
        return max(min(rows, self._fits) // self.unit, 1) * self.unit


def is_out_of_memory(error: BaseException) -> bool:
    """Our own report of it does not count, since no smaller batch is left to try."""
    return says_out_of_memory(error) and not isinstance(error, ModelError)
