import re
from pathlib import Path

import lamfa_jax

ROOT = Path(__file__).parent.parent


def test_the_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    guide = (ROOT / "docs" / "python.md").read_text("utf-8")
    exec(re.search(r"^```python\n(.*?)^```", guide, re.M | re.S)[1], {})
    assert "[01]*0" in capsys.readouterr().out


def test_every_public_name_loads_and_is_in_the_guide():
    guide = (ROOT / "docs" / "python.md").read_text("utf-8")
    for name in lamfa_jax.__all__:
        assert getattr(lamfa_jax, name).__name__ == name
        assert f"`{name}`" in guide
