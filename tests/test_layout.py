"""Reading a result loads no JAX, and importing changes nothing.

The order of imports is a contract in pyproject.toml, which `lint-imports` checks.
"""

import configparser
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
WITHOUT_JAX = ("automata", "results", "data", "report")
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in sorted((ROOT / "lamfa_jax").rglob("*.py"))
    if path.name != "__init__.py"
]


def run_python(code):
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_the_plain_folders_never_load_jax(tmp_path):
    plain = [module for module in MODULES if module.split(".")[1] in WITHOUT_JAX]
    heavy = {"jax", "jaxlib", "flax", "optax", "orbax", "chex"}
    loaded = run_python(f"""
import sys, lamfa_jax, {", ".join(plain)}
result = lamfa_jax.load_result("tests/stored/result_v1")
result.summary()
result.save({str(tmp_path)!r})
print(*sys.modules)
""")
    assert "lamfa_jax.report.diagram" in loaded
    assert heavy.isdisjoint(loaded)


@pytest.mark.parametrize(
    "args",
    [
        [],
        ["--help"],
        ["--version"],
        ["nonsense"],
        ["run", "--help"],
        ["watch", "--help"],
        ["diff", "tests/stored/result_v1", "--regex=1*"],
        ["export", "tests/stored/result_v1", "--format=svg"],
    ],
)
def test_the_program_answers_questions_without_jax(args):
    loaded = run_python(f"""
import sys
from lamfa_jax.cli.main import main
main({args})
print(*sys.modules)
""")
    assert "lamfa_jax.cli.main" in loaded and "jax" not in loaded


def test_importing_adds_no_flags_and_leaves_the_compile_cache_alone():
    run_python(f"""
import chex, flax, jax, optax, orbax.checkpoint
from absl import app, flags
def state():
    return set(flags.FLAGS), {{k: v for k, v in jax.config.values.items() if "cache" in k}}
before = state()
import experiments.main, {", ".join(MODULES)}
assert state() == before, state()
""")


@pytest.mark.parametrize("extra", ["test", "hf", "schema"])
def test_ci_installs_what_the_optional_tests_would_be_skipped_without(extra):
    config = configparser.ConfigParser()
    config.read(ROOT / "setup.cfg")
    pins = "".join(path.read_text() for path in ROOT.glob("requirements*.txt"))
    needed = re.findall(r"([\w-]+)>=", config["options.extras_require"][extra])
    assert needed and set(needed) <= set(re.findall(r"([\w-]+)==", pins))
