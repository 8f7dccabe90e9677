"""The shape of each call of a model: a few fixed ones, so that little is compiled."""

import collections
import dataclasses
import functools
import logging
import sys
from typing import NamedTuple

from lamfa_jax.devices import ACCELERATOR, Devices, says_out_of_memory
from lamfa_jax.teachers.outputs import ModelError
from lamfa_jax.threads import usable_threads

SMALL_BATCH = 32
LARGE_BATCH = 512
_SHORTEST_WORD = 8
_BATCH_LOGITS = 2**24  # A batch holds at most this many logits...
_BATCH_FLOPS = 2e10  # ...and about this much work, so that a time limit is noticed.
# A CPU is fastest on a batch that stays in its cache, yet fills its matrix products.
_CACHED_FLOPS = 3e8
_CACHED_BYTES = 2**22
_FEWEST_TOKENS = 1_500
_FEWEST_STEPS = 128
# What a compilation, a call and the least token cost, as the products that a CPU does in that time.
_COMPILATION_FLOPS, _CALL_FLOPS, TOKEN_FLOPS = 1e10, 1e7, 8e3
_SHARED_FLOPS = 1e9  # XLA divides a larger batch over the cores by itself.
_MOST_THREADS = 4  # More would wait for Python's lock.


class Shape(NamedTuple):
    rows: int
    tokens: int


@dataclasses.dataclass(eq=False)
class Batcher:
    """Sizes are powers of two on each device, unless the user gave `batch_size`."""

    devices: Devices | None  # None for a model that is not jitted, and so takes any shape.
    flops_per_token: float
    logits_per_token: int
    lead: int  # The tokens before a word...
    longest: int  # ...and the most in a row.
    batch_size: int | None = None
    reads_once: bool = False  # Of each row, only the end is new to the model.
    # For each shape that is not compiled, the work that it would have saved.
    savings: collections.Counter[Shape] = dataclasses.field(default_factory=collections.Counter)
    _compiled: list[Shape] = dataclasses.field(default_factory=list)
    _fits: int = sys.maxsize  # Lowered when a batch runs out of memory.

    @property
    def unit(self) -> int:
        """Every size is a multiple of this."""
        return self.devices.mesh.size if self.devices else 1

    @property
    def scale(self) -> int:
        """The model's hardware, counted in CPUs."""
        return self.unit * (1 if not self.devices or self.devices.on_cpu else ACCELERATOR)

    def width(self, tokens: int) -> int:
        """The least of the few widths of a batch that holds rows of so many tokens."""
        length = max(int(tokens) - self.lead, _SHORTEST_WORD)
        return max(min(self.lead + (1 << (length - 1).bit_length()), self.longest), int(tokens))

    def shape(self, count: int, tokens: int) -> Shape:
        """The shape of the batches for `count` rows of up to `tokens` tokens.

        A small model spends more on compiling than on reading. So the shapes at hand serve, the
        longest row's at first, until another would have saved as much as it costs to compile:
        the rent-or-buy rule.
        """
        widths = [self.width(tokens)]
        if not self.devices:
            return Shape(self._limited(LARGE_BATCH, widths[0]), widths[0])
        while widths[-1] < self.longest:
            widths.append(self.width(widths[-1] + 1))
        flops = max(self.flops_per_token, TOKEN_FLOPS) / self.scale

        def cost(shape: Shape) -> int:
            return -(-count // shape.rows) * int(shape.rows * shape.tokens * flops + _CALL_FLOPS)

        offers = [shape for width in widths for shape in self._small_and_large(width)]
        at_hand = [offers[-2], *(shape for shape in self._compiled if shape.tokens >= tokens)]
        rented = min(at_hand, key=cost)
        savings = {shape: saved for shape in offers if (saved := cost(rented) - cost(shape)) > 0}
        self.savings.update(savings)
        most = max(map(self.savings.__getitem__, savings), default=0)
        if most < _COMPILATION_FLOPS:
            return rented
        # Of those that save nearly as much, the widest serves most of the words to come.
        nearly = most - _COMPILATION_FLOPS / 4
        bought = [shape for shape in savings if self.savings[shape] >= nearly][-1]
        self._compiled.append(bought)
        self.savings.clear()  # Most of what the others would have saved, this one now does.
        return bought

    def step_rows(self, cache_bytes: int) -> int:
        """The rows in each batch of a model that carries a cache of this size for each."""
        if not self.devices:
            return self._limited(LARGE_BATCH, 1)
        wanted = min(max(_CACHED_FLOPS / 8 / self.flops_per_token, _FEWEST_STEPS), LARGE_BATCH)
        return self._limited(min(wanted, max(_CACHED_BYTES / max(cache_bytes, 1), 8)), 1)

    def threads(self, shape: Shape) -> int:
        """How many batches of this shape to run at once. A cheap one is mostly Python's work."""
        work = shape.rows * shape.tokens * self.flops_per_token
        limited = self.batch_size is not None or self._fits < sys.maxsize  # Memory is short.
        return self._threads if _CALL_FLOPS < work < _SHARED_FLOPS and not limited else 1

    @functools.cached_property
    def _threads(self) -> int:
        return min(usable_threads(self.devices), _MOST_THREADS) if self.devices else 1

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

    def _small_and_large(self, tokens: int) -> tuple[Shape, Shape]:
        cached = max(_CACHED_FLOPS / self.flops_per_token, _FEWEST_TOKENS) / tokens
        large = self._limited(min(cached, LARGE_BATCH), tokens)
        return Shape(min(large, self._rounded(SMALL_BATCH)), tokens), Shape(large, tokens)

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
