"""Many automata as compressed arrays: as JSON text, they could take tens of megabytes."""

import hashlib
import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lamfa_jax.results import records


def pack(value: Any) -> bytes:
    """The content of an .npz file: the value as JSON, with each table stored apart."""
    tables: dict[str, Any] = {}

    def store(table: np.ndarray) -> str:
        name = f"table{len(tables)}"
        tables[name] = table
        return name

    index = json.dumps(records.encode(value, store), allow_nan=False).encode("utf-8")
    packed = io.BytesIO()
    np.savez_compressed(packed, index=np.frombuffer(index, np.uint8), **tables)
    return packed.getvalue()


def checksum(name: str, packed: bytes) -> dict[str, str]:
    """The field of result.json that ties the file of this name to it."""
    return {f"{Path(name).stem}_sha256": hashlib.sha256(packed).hexdigest()}


def unpack(hint: Any, file: Path, document: Mapping[str, Any]) -> Any:
    """The value of type `hint` in `file`, if that belongs to this result.json."""
    packed = file.read_bytes()
    ((field, sha256),) = checksum(file.name, packed).items()
    if document.get(field) != sha256:
        raise ValueError(
            f"{file} is damaged, or belongs to another result: "
            f"it does not match {field} in result.json"
        )
    with np.load(io.BytesIO(packed), allow_pickle=False) as tables:
        index = json.loads(tables["index"].tobytes())
        return records.decode(hint, index, file.stem, tables.__getitem__)
