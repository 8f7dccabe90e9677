"""One set of weights through JAX, Flax NNX and PyTorch, and vocabularies of 50,000 tokens."""

import sys
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from lamfa_jax import DFA, LanguageModel, extract_dfa
from lamfa_jax.teachers.flax_nnx import from_nnx
from lamfa_jax.teachers.inspection import make_teacher
from lamfa_jax.teachers.pytorch import from_torch
from lamfa_jax.teachers.vocabulary import Framing
from tests.playing import names, walk_tables

RULE = DFA.from_regex("(a(bb)*c|ca)+")
IDS = {"symbols": names(RULE), "bos_id": 1, "eos_id": 0}
QUICK = {"num_samples": 500, "max_len": 16}
WIDE = 50_000


def elman_weights():
    """A noisy tanh network of RULE, with a unit for each pair of a state and the token read."""
    delta, probs = walk_tables(RULE)
    delta[:, 1] = 0
    states, tokens = np.divmod(np.arange(delta.size), delta.shape[1])
    reached = delta[states, tokens]
    recurrent = 4.0 * (reached[:, None] == states)
    embed = 8.0 * (np.arange(delta.shape[1])[:, None] == tokens) + recurrent.sum(0) - 12
    embed[1] = np.where((states == 0) & (tokens == 1), 20, -20)
    head = np.log(probs)[reached] / 2
    rng = np.random.default_rng(0)
    weights = {"embed": embed, "recurrent": recurrent, "head": head, "bias": head.sum(0)}
    return {k: np.float32(w + rng.normal(0, 0.003, w.shape)) for k, w in weights.items()}


WEIGHTS = elman_weights()


def elman(w, tokens):
    def read(hidden, token):
        hidden = jnp.tanh(2 * (jnp.asarray(w["embed"])[token] + hidden @ w["recurrent"]))
        return hidden, hidden

    start = jnp.zeros((len(tokens), len(w["head"])))
    hidden = jax.lax.scan(read, start, tokens.T)[1].swapaxes(0, 1)
    return hidden @ w["head"] + w["bias"], hidden


@pytest.fixture(scope="module")
def through_jax():
    result = extract_dfa(WEIGHTS, elman, **IDS, **QUICK)
    assert result.dfa.difference(RULE) is None
    return result


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def torch_elman(torch, output=lambda logits, hidden, state: (logits, hidden)):
    class Elman(torch.nn.Module):
        def __init__(self):
            super().__init__()
            size = len(WEIGHTS["head"])
            w = {name: torch.tensor(value) for name, value in WEIGHTS.items()}
            self.embed = torch.nn.Embedding.from_pretrained(w["embed"])
            self.rnn = torch.nn.RNN(size, size, bias=False, batch_first=True)
            self.rnn.weight_ih_l0.data = 2 * torch.eye(size)
            self.rnn.weight_hh_l0.data = 2 * w["recurrent"].T
            self.dropout = torch.nn.Dropout(0.5)
            self.head = torch.nn.Linear(size, len(w["bias"]))
            self.head.weight.data, self.head.bias.data = w["head"].T, w["bias"]

        def forward(self, tokens):
            hidden, state = self.rnn(self.embed(tokens))
            return output(self.head(self.dropout(hidden)), hidden, state)

    return Elman()


def assert_same_automaton(ours, theirs):
    assert (ours.regex, ours.verdict) == (theirs.regex, theirs.verdict)
    np.testing.assert_array_equal(ours.pdfa.delta, theirs.pdfa.delta)
    np.testing.assert_allclose(ours.pdfa.probs, theirs.pdfa.probs, atol=1e-4)


def test_pytorch_gives_the_automaton_that_jax_does(torch, through_jax):
    module = torch_elman(torch)
    module.head.eval()
    modes = [part.training for part in module.modules()]
    assert_same_automaton(extract_dfa(*from_torch(module, **IDS), **QUICK), through_jax)
    assert [part.training for part in module.modules()] == modes


def test_nnx_gives_the_automaton_that_jax_does(through_jax):
    class Elman(nnx.Module):
        def __init__(self):
            self.weights = nnx.Dict({k: nnx.Param(jnp.asarray(w)) for k, w in WEIGHTS.items()})
            self.dropout = nnx.Dropout(0.5, rngs=nnx.Rngs(0))
            self.calls = nnx.Variable(jnp.zeros(()))

        def __call__(self, tokens):
            self.calls[...] += 1
            logits, hidden = elman({name: self.weights[name][...] for name in WEIGHTS}, tokens)
            return self.dropout(logits), hidden

    module = Elman()
    assert_same_automaton(extract_dfa(*from_nnx(module, **IDS), **QUICK), through_jax)
    assert not module.dropout.deterministic and module.calls[...] == 0


@pytest.mark.parametrize("dtype", ["bfloat16", "float64"])
def test_other_types_give_the_same_language(torch, dtype):
    module = torch_elman(torch).to(getattr(torch, dtype))
    assert extract_dfa(*from_torch(module, **IDS), **QUICK).dfa.difference(RULE) is None


@pytest.mark.parametrize(
    "output",
    [
        lambda logits, hidden, state: logits,
        lambda logits, hidden, state: (logits, state),
        lambda logits, hidden, state: (logits, (state, state)),
        lambda logits, hidden, state: (logits, None),
        lambda logits, hidden, state: {"logits": logits},
    ],
)
def test_what_is_not_features_is_ignored(torch, output):
    params, model = from_torch(torch_elman(torch, output), **IDS)
    for tokens in (np.array([[1]]), np.array([[1, 2, 4], [1, 4, 2]])):
        np.testing.assert_allclose(model(params, tokens), elman(WEIGHTS, tokens)[0], atol=1e-3)


def test_a_module_that_fails_keeps_its_mode(torch):
    module = torch_elman(torch, lambda *_: 1 / 0)
    with pytest.raises(ValueError, match="ZeroDivisionError"):
        extract_dfa(*from_torch(module, **IDS))
    assert all(part.training for part in module.modules())


def test_the_wrong_kind_of_module(torch):
    with pytest.raises(ValueError, match=r"torch\.nn\.Module, not a function"):
        from_torch(elman, **IDS)
    with pytest.raises(ValueError, match=r"nnx\.Module, not a function"):
        from_nnx(elman, **IDS)


def test_a_missing_package_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ValueError, match=r'pip install "\.\[torch\]"'):
        from_torch(None, **IDS)


def test_a_declared_cost_is_used():
    model = LanguageModel(elman, **IDS, flops_per_token=1e9)
    teacher = make_teacher(WEIGHTS, model, None, Framing(1, (0,), (), ()), 8)
    assert teacher.flops_per_token == pytest.approx(1e9, rel=1e-3)
    with pytest.raises(ValueError, match="flops_per_token"):
        LanguageModel(elman, **IDS, flops_per_token=-1)


@pytest.mark.parametrize("framework", ["jax", "torch"])
def test_a_wide_vocabulary(framework):
    """A bigram model of x(yx)*z?, in which z is rare and 49,995 other tokens share 2% a step."""
    x, y, z = 49_999, 7, 31_000
    kinds = np.zeros(WIDE, np.int32)
    kinds[[1, x, y]] = 1, 2, 1
    probs = np.full((3, WIDE), 0.02 / WIDE, np.float32)
    probs[0, 0], probs[1, x], probs[2, [0, y, z]] = 0.98, 0.98, (0.825, 0.15, 0.005)
    symbols = [{x: "x", y: "y", z: "z"}.get(token, f"t{token}") for token in range(WIDE)]
    if framework == "jax":
        model = (kinds, np.log(probs)), lambda tables, tokens: tables[1][tables[0][tokens]]
    else:
        torch = pytest.importorskip("torch")
        module = torch.nn.Embedding.from_pretrained(torch.tensor(np.log(probs)))
        module.register_forward_pre_hook(lambda _, args: torch.tensor(kinds)[args[0]])
        model = from_torch(module, symbols=symbols, bos_id=1, eos_id=0)
    tracemalloc.start()
    result = extract_dfa(*model, symbols=symbols, max_len=8)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.dfa.difference(DFA.from_regex("x(yx)*z?")) is None
    assert "only 3 of the 49,998 tokens are followed" in result.summary()
    exact = 0.98 * (0.825 + 0.005 * 0.98) / (1 - 0.15 * 0.98)
    assert result.fit.coverage == pytest.approx(exact, abs=0.005)
    assert peak < 500e6
