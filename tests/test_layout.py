"""Data flows one way through the package, and reading a result needs no JAX."""

import ast
import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
# Each part imports only from those before it.
ORDER = [
    "checks",
    "progress",
    "automata",
    "results",
    "data",
    "devices",
    "models",
    "teachers",
    "kernels",
    "extraction",
    "reports",
    "cli",
]
WITHOUT_JAX = ("automata", "results", "data", "reports")
DRAW_THEMSELVES = {
    f"lamfa_jax.{name}"
    for name in ("automata.dfa", "results.result", "results.storage", "results.timeline")
}
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted((ROOT / "lamfa_jax").rglob("*.py"))
}
MODULES = [module for module in FILES if module != "lamfa_jax"]


def part(module):
    return module.split(".")[1]


def imports(module):
    """(imported module, whether inside a function) for each import statement."""
    tree = ast.parse(FILES[module].read_text("utf-8"))
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    lazy = {node for function in functions for node in ast.walk(function)}
    package = ".".join(FILES[module].relative_to(ROOT).parts[:-1])
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, node in lazy) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            for name in (f"{base}.{alias.name}" for alias in node.names):
                yield name if name in FILES else base, node in lazy


def run_python(code):
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_each_folder_imports_only_from_those_before_it():
    assert {part(module) for module in MODULES} == set(ORDER)
    backward = [
        (module, imported)
        for module in MODULES
        for imported, lazy in imports(module)
        if imported.startswith("experiments")
        or (
            imported in MODULES
            and ORDER.index(part(imported)) > ORDER.index(part(module))
            # A result or a DFA draws itself when it is saved or displayed.
            and not (lazy and module in DRAW_THEMSELVES and part(imported) == "reports")
        )
    ]
    assert backward == []


def test_extraction_never_reaches_a_network_or_a_true_language():
    reached = [m for m in MODULES if part(m) in ("teachers", "kernels", "extraction")]
    for module in reached:
        reached += {name for name, _ in imports(module) if name in MODULES} - set(reached)
    assert {m for m in reached if part(m) in ("models", "data")} <= {
        "lamfa_jax.teachers.acceptor",
        "lamfa_jax.teachers.language_model",
    }


def test_the_plain_folders_never_import_jax(tmp_path):
    plain = [module for module in MODULES if part(module) in WITHOUT_JAX]
    heavy = {"jax", "jaxlib", "flax", "optax", "orbax", "chex"}
    assert [(m, name) for m in plain for name, _ in imports(m) if name.split(".")[0] in heavy] == []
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
