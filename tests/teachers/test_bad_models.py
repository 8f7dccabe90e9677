import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from lamfa_jax import DFA, LanguageModel, PaperOptions, extract_dfa
from tests.playing import names, table_model, walk_tables
from tests.teachers.teaching import teacher_of

END0 = DFA.from_regex("[01]*0")
GOOD = table_model(*walk_tables(END0))
QUICK = {"num_samples": 200, "max_states": 4}


class Attender(nn.Module):
    causal: bool = True
    dropout: float = 0.0
    positions: int = 100
    sliced: bool = False

    @nn.compact
    def __call__(self, tokens):
        table = nn.Embed(self.positions, 8)
        places = (
            table.embedding[: tokens.shape[1]]
            if self.sliced
            else table(jnp.arange(tokens.shape[1]))
        )
        x = nn.Dropout(self.dropout, deterministic=False)(nn.Embed(4, 8)(tokens) + places)
        mask = nn.make_causal_mask(tokens) if self.causal else None
        return nn.Dense(4)(x + nn.MultiHeadDotProductAttention(1)(x, mask=mask))


def attender(**fields):
    model = Attender(**fields)
    return jax.jit(model.init)(jax.random.key(0), jnp.zeros((1, 2), int)), model.apply


def test_no_causal_mask():
    with pytest.raises(ValueError, match=r"sees later tokens.*causal mask"):
        extract_dfa(*attender(causal=False))


def test_dropout_without_a_key():
    with pytest.raises(ValueError, match=r"randomness.*deterministic=True"):
        extract_dfa(*attender(dropout=0.1))


def test_dropout_with_a_fixed_key():
    params, apply = attender(dropout=0.1)
    with pytest.raises(ValueError, match="Randomness such as dropout"):
        extract_dfa(params, lambda p, tokens: apply(p, tokens, rngs={"dropout": jax.random.key(0)}))


def test_nnx_dropout_left_on():
    rngs = nnx.Rngs(0)
    model = nnx.Sequential(nnx.Embed(4, 4, rngs=rngs), nnx.Dropout(0.3, rngs=rngs))
    with pytest.raises(ValueError, match=r"Randomness.*\.eval\(\)"):
        extract_dfa(None, lambda _, tokens: model(tokens))


def test_noise_that_all_rows_share():
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="is random"):
        extract_dfa(None, lambda p, tokens: GOOD(p, tokens) + rng.normal(size=4))


@pytest.mark.parametrize("sliced", [False, True])
def test_a_short_context_is_found(sliced):
    model = attender(positions=16, sliced=sliced)
    with pytest.raises(ValueError, match=r"context holds 16 tokens.*max_len=88.*at most 15"):
        extract_dfa(*model, max_len=88)


def test_no_position_past_a_context_is_used():
    def limited(params, tokens):
        return GOOD(params, tokens) * (np.nan if tokens.shape[1] > 16 else 1)

    result = extract_dfa(None, limited, symbols=names(END0), **QUICK)
    assert result.settings.max_len == 15
    assert "lowered to 15" in result.summary()

    widths = []
    model = LanguageModel(
        lambda p, tokens: widths.append(tokens.shape[1]) or GOOD(p, tokens),
        symbols=names(END0),
        bos_id=1,
        eos_id=0,
        context=16,
        jittable=False,
    )
    assert extract_dfa(None, model, prompt=[2], **QUICK).settings.max_len == 14
    assert max(widths) == 16
    with pytest.raises(ValueError, match="at most 15"):
        extract_dfa(None, model, max_len=16)


@pytest.mark.parametrize("jittable", [True, False])
@pytest.mark.parametrize("fault", [np.nan, np.inf])
def test_nan_at_a_position_that_samples_reach_is_no_context(jittable, fault):
    def apply_fn(_, tokens):
        logits = (jnp if jittable else np).log(np.float32([0.17, 1e-6, 0.4, 0.43]))
        late = np.where(np.arange(tokens.shape[1]) >= 6, np.float32(fault), 0)
        return (tokens if jittable else np.asarray(tokens))[..., None] * 0 + logits + late[:, None]

    with pytest.raises(ValueError, match=r"NaN or \+inf from position 6 on.* 3\d% of its samples"):
        extract_dfa(None, apply_fn)
    with pytest.raises(ValueError, match=r"NaN or \+inf from position 6 on.*at most 5"):
        extract_dfa(None, apply_fn, max_len=20)


def convolution(causal, leak=0.0):
    """A float32 convolution by FFT, whose products keep so many `bits`, as on a GPU or TPU."""
    rng = np.random.default_rng(0)
    embed, kernel, head = (rng.normal(size=s).astype("f") for s in ((4, 16), (64, 16), (16, 4)))

    def apply_fn(bits, tokens):
        def rounded(z):
            parts = [jax.lax.reduce_precision(part, 8, bits) for part in (z.real, z.imag)]
            return jax.lax.complex(*parts)

        x, length = jnp.asarray(embed)[tokens], tokens.shape[1]
        size = 2 * length if causal else length
        spectra = [jnp.fft.rfft(z, size, axis=-2) for z in (x, kernel[:length] / 4)]
        mixed = jnp.fft.irfft(rounded(spectra[0]) * rounded(spectra[1]), size, axis=1)[:, :length]
        return (mixed + leak * x.sum(axis=1, keepdims=True)) @ head / 2

    return apply_fn


@pytest.mark.parametrize("bits", [10, 7], ids=["TF32", "bfloat16"])
def test_rounded_products_are_told_from_a_view_of_later_tokens(bits):
    def inspected(model):
        return teacher_of(lambda _, tokens: model(bits, tokens), max_len=12)

    assert inspected(convolution(causal=True)).max_len == 12
    with pytest.raises(ValueError, match="sees later tokens"):
        inspected(convolution(causal=False))


def test_a_faint_view_of_later_tokens_is_not_taken_for_rounding():
    model = convolution(causal=True, leak=0.003)
    with pytest.raises(ValueError, match="sees later tokens"):
        teacher_of(lambda _, tokens: model(23, tokens), max_len=12)


def nan_after_three_ones(params, tokens):
    return np.where((np.cumsum(tokens == 3, axis=1) > 2)[..., None], np.nan, GOOD(params, tokens))


@pytest.mark.parametrize(
    ("apply_fn", "message"),
    [
        (lambda p, t: GOOD(p, t) * np.nan, "NaN.*check its parameters"),
        (lambda p, t: GOOD(p, t) * -np.inf, r"\+inf"),
        (nan_after_three_ones, r"NaN.*after the tokens \[1, "),
        (lambda p, t: (GOOD(p, t), GOOD(p, t) * np.nan), "NaN.*features"),
        (lambda p, t: np.exp(GOOD(p, t)), "probabilities.*logits were expected"),
        (lambda p, t: GOOD(p, t)[:, -1], r"shape \[1, 4\].*expected logits \[1, 2, V\]"),
        (lambda p, t: jnp.zeros((t.shape[1], len(t), 4)), r"shape \[2, 1, 4\]"),
        (lambda p, t: (GOOD(p, t), np.zeros((len(t), 7))), r"features of shape \[1, 7\]"),
        (lambda p, t: {"logits": GOOD(p, t)}, "returned a dict"),
        (lambda p, t: (GOOD(p, t),) * 3, "3 values"),
        (lambda p, t: GOOD(p, t).astype(int), "expected floats"),
        (lambda p, t: GOOD(p, t.reshape(1, t.shape[1])), "on a batch of several rows"),
        (lambda t: t, "exactly these two arguments"),
        (None, "must be callable"),
    ],
)
def test_bad_outputs(apply_fn, message):
    with pytest.raises(ValueError, match=message):
        extract_dfa(None, apply_fn)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "lstar"}, "auto, lamfa, kmeans"),
        ({"select": "best"}, "simple, faithful"),
        ({"is_valid": END0.accepts}, "never sees the true language"),
        ({"method": "lamfa", "is_valid": "0*"}, "must be a function"),
        ({"method": "lamfa", "paper": {"k": 3}}, "PaperOptions"),
        ({"symbols": ["0", "1"]}, "2 entries.*4 logits"),
        ({"symbols": [None, None, "a", "a"]}, "distinct"),
        ({"symbols": [None, None, "a", ""]}, "non-empty"),
        ({"symbols": {"</s>": 0, "<s>": 1, "b": 3, "a": 2}}, "which a dict does not"),
        ({"symbols": [None] * 4}, "left as a symbol"),
        ({"eos_id": 4}, "eos_id.*4 tokens"),
        ({"eos_id": -1}, "eos_id takes token ids"),
        ({"bos_id": None}, "give a prompt"),
        ({"prompt": "01"}, "prompt takes token ids"),
        ({"prompt": 2}, "sequence of token ids"),
        ({"length": 5}, "eos_id=None"),
        ({"length": 9, "max_len": 5, "eos_id": None}, "more than max_len"),
        ({"max_len": 0}, "max_len"),
        ({"max_len": 10**9}, "max_len"),
        ({"num_samples": 0}, "num_samples"),
        ({"num_samples": 1.5}, "num_samples"),
        ({"seed": -1}, "seed"),
        ({"min_prob": 1}, "min_prob"),
        ({"time_limit": float("nan")}, "time_limit"),
        ({"max_states": 0}, "max_states"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        extract_dfa(None, GOOD, **arguments)


def test_bad_paper_constants():
    with pytest.raises(ValueError, match="temperature"):
        PaperOptions(temperature=0)


def test_a_cache_without_a_batch_axis():
    stepping = {"init_cache": lambda p, n: np.zeros(()), "step": lambda p, cache, t: None}
    model = LanguageModel(GOOD, symbols=names(END0), bos_id=1, eos_id=0, **stepping)
    with pytest.raises(ValueError, match="batch as its first axis"):
        extract_dfa(None, model)
