"""Imports the packages that only some users install."""

import importlib
from typing import Any


def import_extra(package: str, extra: str) -> Any:
    """The package, or a ValueError that names the extra which provides it."""
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise ValueError(
            f'this needs {package} ({error}); install it with: pip install ".[{extra}]"'
        ) from error
