"""What only a real GPU can show. Each check has a process of its own, which opens the GPU anew."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from lamfa_jax import from_torch
from lamfa_jax.kernels.counts import count_sparsely
from lamfa_jax.kernels.kmeans import kmeans
from tests.teachers.teaching import draw, recurrent_model, teacher_of

pytestmark = pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="needs an NVIDIA GPU")


def output_of(check):
    env = {name: value for name, value in os.environ.items() if not name.startswith("XLA_")}
    command = [sys.executable, "-m", __name__, check.__name__]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], env=env, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def require_gpu():
    if jax.default_backend() != "gpu":
        print("no GPU")
        sys.exit()


def digest_of_one_seed():
    require_gpu()
    rng = np.random.default_rng(0)
    params, plain, stepping = recurrent_model()
    arrays = [draw(teacher_of(m, params, max_len=8), 5_000).tree.probs for m in (plain, stepping)]
    points, weights = rng.normal(size=(200_000, 32)), rng.lognormal(0, 2, 200_000)
    arrays.append(kmeans(0, points, weights, 40).centers)
    moves = rng.integers(3, size=(3, len(weights)))
    arrays.append(count_sparsely(*moves, weights, num_clusters=3, num_symbols=3).dense())
    print([hashlib.sha256(array.tobytes()).hexdigest() for array in arrays])


def convolution_by_products():
    """Causal only in exact arithmetic: its Fourier transforms are matrix products."""
    require_gpu()
    rng = np.random.default_rng(0)
    embed, kernel, head = (rng.normal(size=s).astype("f") for s in ((4, 64), (64, 64), (64, 4)))

    def apply_fn(precision, tokens):
        length = tokens.shape[1]
        waves = np.exp(-1j * np.pi * np.outer(range(2 * length), range(length)) / length)
        gains = waves @ kernel[:length] / (8 * length)
        with jax.default_matmul_precision(precision):
            x = jnp.asarray(embed)[tokens]
            spectrum = jax.lax.complex(waves.real @ x, waves.imag @ x) * gains
            return (waves.real.T @ spectrum.real + waves.imag.T @ spectrum.imag) @ head / 4

    for precision in ("tensorfloat32", "BF16_BF16_F32"):
        first, second = (apply_fn(precision, np.array([[1, 2, *[t] * 7]] * 32)) for t in (2, 3))
        assert abs(first - second)[:, :2].max() > 2e-4  # It does round.
        assert teacher_of(apply_fn, precision, max_len=12).max_len == 12


def pytorch_beside_jax():
    import torch

    module = torch.nn.Sequential(torch.nn.Embedding(4, 8), torch.nn.Linear(8, 4)).cuda()
    _, model = from_torch(module, symbols=[None, None, "a", "b"], bos_id=1, eos_id=0)
    before = torch.cuda.mem_get_info()[0]
    tree = draw(teacher_of(model, module, max_len=8), 1_000).tree
    require_gpu()
    kmeans(0, tree.probs, tree.visits, 2)
    assert before - torch.cuda.mem_get_info()[0] < 2**31


def passed(check):
    if (output := output_of(check)) == "no GPU\n":
        pytest.skip("JAX is installed without CUDA")
    return output


def test_one_seed_gives_one_result():
    assert passed(digest_of_one_seed) == passed(digest_of_one_seed) != ""


def test_rounded_products_are_not_taken_for_a_view_of_later_tokens():
    assert passed(convolution_by_products) == ""


def test_jax_leaves_pytorch_its_memory():
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("PyTorch is installed without CUDA")
    assert passed(pytorch_beside_jax) == ""


if __name__ == "__main__":
    globals()[sys.argv[1]]()
