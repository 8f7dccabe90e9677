"""Settings of the whole process, which a program may make and a library may not."""

import logging
import os
import warnings
from pathlib import Path


def cache_folder() -> Path:
    """Our folder in the user's cache directory."""
    base = os.environ.get("XDG_CACHE_HOME", "")
    # The XDG specification says to ignore a relative path.
    return Path(base if os.path.isabs(base) else os.path.expanduser("~/.cache")) / "lamfa"


def start_jax() -> None:
    """Imports JAX with its compile cache on and, unless LAMFA_DEBUG is set, its logs off."""
    if not os.environ.get("LAMFA_DEBUG"):
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        logging.getLogger("absl").setLevel(logging.CRITICAL)
        # A cache entry that is unreadable or unwritable costs a compilation and nothing else.
        warnings.filterwarnings("ignore", "Error .* persistent compilation cache")
    import jax

    # With the default threshold, the many quick compilations of a run would not be kept.
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        folder = cache_folder() / "compiled"
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError:
            return
        jax.config.update("jax_compilation_cache_dir", str(folder))
