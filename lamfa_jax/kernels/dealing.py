"""Deals rows out to the devices, in arrays of a few sizes so that little is compiled."""

import dataclasses
import math

import numpy as np

_ALIGNMENT = 64  # In bytes. A CPU device takes such an array without copying it.


@dataclasses.dataclass(frozen=True)
class Deal:
    """Each device gets an equal run of the rows, then padding, so that none is left idle."""

    rows: int
    devices: int
    room: int  # For each device, padding included.

    @property
    def share(self) -> int:
        """The rows of each device. The last ones may have fewer."""
        return -(-self.rows // self.devices)

    def dealt(self, values: np.ndarray) -> np.ndarray:
        """[devices, room, ...]: the rows of `values`, padded with zeros."""
        if self.devices == 1 and self.room == len(values):
            return values[None]
        array = aligned_zeros((self.devices, self.room, *values.shape[1:]), values.dtype)
        for device, held in enumerate(array):
            part = values[device * self.share : min((device + 1) * self.share, self.rows)]
            held[: len(part)] = part
        return array

    def gathered(self, array: np.ndarray) -> np.ndarray:
        """The inverse of `dealt`."""
        return array[:, : self.share].reshape(-1, *array.shape[2:])[: self.rows]


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype | type) -> np.ndarray:
    size = np.dtype(dtype).itemsize * math.prod(shape)
    memory = np.zeros(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return memory[start : start + size].view(dtype).reshape(shape)
