import pytest

from lamfa_jax.data.reading import Reading
from lamfa_jax.data.sequences import read_sequences


@pytest.fixture
def read(tmp_path):
    """Saves a text or bytes under a name, and reads it with the given flags."""

    def read(name, content, **flags):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_sequences(path, Reading(**flags))

    return read
