"""Small models, and short ways to a teacher and a sample."""

import contextlib
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np

from lamfa_jax import DFA, LanguageModel
from lamfa_jax.kernels import levels
from lamfa_jax.kernels.sampler import sample_tree
from lamfa_jax.teachers.inspection import make_teacher
from lamfa_jax.teachers.vocabulary import OMITTED, resolve_framing

PARITY = DFA.from_regex("(1|01*0)*")


def teacher_of(apply_fn, params=None, symbols=None, max_len=30, prompt=()):
    model = apply_fn if isinstance(apply_fn, LanguageModel) else None
    framing = resolve_framing(model, OMITTED, OMITTED, prompt)
    return make_teacher(params, apply_fn, symbols, framing, max_len)


def always_carrying():
    """So that even a tiny model's cache is used."""
    return mock.patch.object(levels, "STEP_COMPILATION_FLOPS", 0)


@always_carrying()
def draw(teacher, n, seed=0, max_nodes=10**6):
    return sample_tree(np.random.default_rng(seed), teacher, n, max_nodes=max_nodes)


def recurrent_model(jittable=True, ballast=1):
    """A small random network, as `apply` and as `step`, whose cache holds `ballast` more bytes."""
    rng = np.random.default_rng(0)
    params = {
        k: rng.normal(size=s).astype("f")
        for k, s in {"e": (5, 4), "w": (4, 4), "o": (4, 5)}.items()
    }
    xp = jnp if jittable else np

    def step(p, hidden, tokens):
        hidden = xp.tanh(p["e"][tokens] + hidden @ p["w"])
        return (hidden @ p["o"] / 3, hidden), hidden

    def apply(p, tokens):
        hidden, outputs = xp.zeros((len(tokens), 4), "f"), []
        for t in range(tokens.shape[1]):
            output, hidden = step(p, hidden, tokens[:, t])
            outputs.append(output)
        return tuple(xp.stack(part, axis=1) for part in zip(*outputs, strict=True))

    common = {"symbols": [None, None, *"abc"], "bos_id": 1, "eos_id": 0, "jittable": jittable}
    stepping = {
        "init_cache": lambda p, n: (xp.zeros((n, 4), "f"), xp.zeros((n, ballast), bool)),
        "step": lambda p, cache, t: (step(p, cache[0], t)[0], (step(p, cache[0], t)[1], cache[1])),
    }
    return params, LanguageModel(apply, **common), LanguageModel(apply, **common, **stepping)


@contextlib.contextmanager
def compilations():
    """The names of the functions that JAX compiles meanwhile."""
    names = []

    def note(event, seconds, **about):
        if event.endswith("backend_compile_duration"):
            names.append(about["fun_name"])

    jax.monitoring.register_event_duration_secs_listener(note)
    try:
        yield names
    finally:
        jax.monitoring.unregister_event_duration_listener(note)
