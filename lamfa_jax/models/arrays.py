"""Orbax trees of NumPy arrays, which one process writes and reads without the others."""

import asyncio
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
import tensorstore


class _LoneHandler(ocp.type_handlers.NumpyHandler):
    """Stores what Orbax's own handler does."""

    async def serialize(self, values: Sequence[Any], infos: Sequence[Any], args: Any = None) -> Any:
        """Writes from any process, where Orbax's would silently skip all but process 0."""

        async def write(value: np.ndarray, info: Any) -> None:
            await info.await_path_creation()
            spec = ocp.type_handlers.get_json_tspec_write(
                info, True, value.shape, value.shape, value.dtype, process_index=0
            )
            store = await tensorstore.open(spec, create=True, open=True, context=info.ts_context)
            await store.write(value)

        _raise_first(await asyncio.gather(*map(write, values, infos), return_exceptions=True))
        return []

    async def deserialize(self, infos: Sequence[Any], args: Any = None) -> Any:
        """Lets every read end, since one that outlives its event loop prints a traceback."""
        read = super().deserialize
        reads = await asyncio.gather(*(read([info]) for info in infos), return_exceptions=True)
        return [array for (array,) in _raise_first(reads)]


def checkpointer() -> ocp.Checkpointer:
    """One whose barriers wait for no other process, and whose `save` returns only when done."""
    me = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=me, active_processes={me})
    registry = ocp.type_handlers.create_type_handler_registry(
        (np.ndarray, _LoneHandler()),
        (jax.Array, ocp.type_handlers.ArrayHandler()),  # Orbax warns if there is none.
    )
    handler = ocp.PyTreeCheckpointHandler(
        multiprocessing_options=alone, type_handler_registry=registry
    )
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _raise_first(outcomes: Sequence[Any]) -> Sequence[Any]:
    for outcome in outcomes:
        if isinstance(outcome, BaseException):
            raise outcome
    return outcomes
