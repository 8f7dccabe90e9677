import os

import pytest


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """Runs in an empty folder, which is also the cache, and keeps this process's compile cache."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", os.environ.get("JAX_COMPILATION_CACHE_DIR", ""))
    return tmp_path
