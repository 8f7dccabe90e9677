"""The adapter for classifiers built on PyTorch's RNN, GRU and LSTM."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from lamfa_jax.teachers.acceptor import Acceptor
from lamfa_jax.teachers.extras import import_extra
from lamfa_jax.teachers.language_model import in_token_order
from lamfa_jax.teachers.pytorch import evaluating

_PROBES, _WILDEST = 67, 1e3  # No layer is likely to be this wide.
_SURE = math.log(0.99)  # Some wild input brings a log-probability above this.


def from_torch_rnn(
    rnn: Any,
    head: Callable[[Any], Any],
    *,
    symbols: Sequence[str | None],
    embedding: Callable[[Any], Any] | None = None,
    initial_state: Any = None,
    accept_class: int = 1,
) -> Acceptor:
    """The `Acceptor` of a recurrent classifier, which runs on its own device and in its own type.

    Args:
      rnn: A `torch.nn.RNN`, `GRU` or `LSTM` of any number of layers, in one direction.
      head: From the top layer's last output `[B, H]` to class scores `[B, C]`, to one logit
        (`[B]` or `[B, 1]`), or to booleans. A logit may pass through any monotone function,
        such as `Sigmoid`, `LogSigmoid` or `Softplus`.
      symbols: The text of each input index. None marks one that is never read, as padding.
      embedding: From indices `[B]` to inputs `[B, E]`. By default, they are one-hot.
      initial_state: What `rnn` starts from for one word: h `[layers, H]` or `[layers, 1, H]`,
        or `(h, c)`. By default, zeros.
      accept_class: The class that accepts. With one logit, class 1 is that above 0.
    """
    torch = import_extra("torch", "torch")
    if not isinstance(rnn, torch.nn.RNNBase):
        raise ValueError(
            f"from_torch_rnn takes a torch.nn.RNN, GRU or LSTM, not a {type(rnn).__name__}; "
            "pass that part of your model, or wrap the whole in lamfa_jax.Classifier"
        )
    if rnn.bidirectional:
        raise ValueError(
            "a bidirectional network has no state after a prefix; wrap it in lamfa_jax.Classifier"
        )
    if not callable(head) or not (embedding is None or callable(embedding)):
        raise ValueError("head and embedding must be modules or functions")
    network = _Network(torch, rnn, head, embedding, symbols, accept_class)
    return Acceptor(network.symbols, network.start(initial_state), network.step, network.accepts)


class _Network:
    """A state is every layer's h, and then for an LSTM every layer's c."""

    def __init__(
        self, torch: Any, rnn: Any, head: Any, embedding: Any, symbols: Any, accept_class: int
    ) -> None:
        self._torch, self._rnn, self._head, self._accept_class = torch, rnn, head, accept_class
        self._modules = [x for x in (rnn, head, embedding) if isinstance(x, torch.nn.Module)]
        self._like = next(rnn.parameters()).detach()
        self._widths = [rnn.proj_size or rnn.hidden_size] + [rnn.hidden_size] * (rnn.mode == "LSTM")
        texts = in_token_order(symbols)
        self.symbols = [text for text in texts if text is not None]
        self._inputs = self._embedded(embedding, texts)

    def start(self, given: Any) -> np.ndarray:
        layers = self._rnn.num_layers
        if given is None:
            return self._numpy(self._like.new_zeros(layers * sum(self._widths)))
        parts = given if isinstance(given, tuple | list) else [given]
        parts = [self._torch.as_tensor(part).detach().to(self._like).flatten() for part in parts]
        if [len(part) for part in parts] != [layers * width for width in self._widths]:
            shapes = " and ".join(f"[{layers}, {width}]" for width in self._widths)
            raise ValueError(f"initial_state must have the shape {shapes}")
        return self._numpy(self._torch.cat(parts))

    def step(self, states: np.ndarray, indices: np.ndarray) -> np.ndarray:
        torch, rnn, is_lstm = self._torch, self._rnn, self._rnn.mode == "LSTM"
        inputs = self._inputs[torch.as_tensor(indices, device=self._like.device).long()]
        parts = tuple(part.transpose(0, 1).contiguous() for part in self._parts(states))
        with self._evaluating():
            _, onward = rnn(inputs.unsqueeze(int(rnn.batch_first)), parts if is_lstm else parts[0])
        onward = onward if is_lstm else (onward,)
        return self._numpy(torch.cat([part.transpose(0, 1).flatten(1) for part in onward], dim=1))

    def accepts(self, states: np.ndarray) -> Any:
        scores = self._scores(states)
        if np.isnan(scores).any():
            raise ValueError("head returned NaN; check the weights")
        classes = max(scores.shape[1], 2)
        if self._accept_class not in range(classes):
            raise ValueError(f"accept_class must be below {classes}, not {self._accept_class!r}")
        chosen = scores.argmax(axis=1) if scores.shape[1] > 1 else scores[:, 0] > self._threshold
        return chosen == self._accept_class

    @functools.cached_property
    def _threshold(self) -> float:
        """Where the head's one output lies between the classes, judged on wild inputs.

        An output of both signs is a logit, and one from 0 to 1 a probability. Any other is taken
        at a logit of 0, or, if no logit shows, for a log-probability where it tops out at 0.
        """
        shape = (_PROBES, self._rnn.num_layers * sum(self._widths))
        scales = np.geomspace(1, _WILDEST, _PROBES)[:, None]
        probes = np.random.default_rng(0).normal(size=shape) * scales
        scores = self._scores(probes)
        low, high = np.nanmin(scores), np.nanmax(scores)
        if low < 0 and high > -_SURE:  # log(p + 1e-7) rises just above 0 too.
            return 0.0
        if low >= 0 and high <= 1:
            return 0.5
        with _zero_logit(self._torch):
            ties = self._scores(probes)
        if ties.min() == ties.max():
            return float(ties.max())
        return math.log(0.5) if abs(high) < -_SURE else 0.0

    def _scores(self, states: np.ndarray) -> np.ndarray:
        """[B, C], where C may be 1."""
        outputs = self._parts(states)[0][:, -1]
        try:
            with self._evaluating():
                output = self._head(outputs)
        except RuntimeError as error:
            raise ValueError(
                f"head failed on the top layer's output, of shape {tuple(outputs.shape)}: {error}"
            ) from error
        if not self._torch.is_tensor(output) or output.ndim not in (1, 2):
            got = f"shape {tuple(output.shape)}" if hasattr(output, "shape") else repr(output)[:60]
            raise ValueError(f"head must return a tensor [B], [B, 1] or [B, classes], not {got}")
        return self._numpy(output).reshape(len(output), -1)

    def _embedded(self, embedding: Any, texts: Sequence[str | None]) -> Any:
        """[V, E]: the input for each symbol."""
        torch, width = self._torch, self._rnn.input_size
        used = [index for index, text in enumerate(texts) if text is not None]
        indices = torch.tensor(used, dtype=torch.long, device=self._like.device)
        if embedding is None:
            if len(texts) != width:
                raise ValueError(
                    f"the network takes inputs of size {width}, which is not one-hot for "
                    f"{len(texts)} symbols; pass its embedding"
                )
            return torch.nn.functional.one_hot(indices, width).to(self._like)
        if len(texts) > (rows := getattr(embedding, "num_embeddings", len(texts))):
            raise ValueError(f"there are {len(texts)} symbols, but the embedding has {rows} rows")
        with self._evaluating():
            inputs = embedding(indices)
        if tuple(inputs.shape) != (len(used), width):
            raise ValueError(
                f"embedding must return shape {(len(used), width)}, not {tuple(inputs.shape)}"
            )
        return inputs.detach().to(self._like)

    def _parts(self, states: np.ndarray) -> list[Any]:
        """h and perhaps c, as [B, layers, H]."""
        layers = self._rnn.num_layers
        rows = self._torch.tensor(np.asarray(states)).to(self._like)
        parts = rows.split([layers * width for width in self._widths], dim=1)
        return [part.reshape(len(rows), layers, -1) for part in parts]

    def _numpy(self, tensor: Any) -> np.ndarray:
        """In a type that NumPy has, and that loses nothing."""
        wide = tensor if tensor.dtype == self._torch.float64 else tensor.float()
        return wide.detach().cpu().numpy()

    @contextlib.contextmanager
    def _evaluating(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for module in self._modules:
                stack.enter_context(evaluating(module))
            yield


def _zero_logit(torch: Any) -> Any:
    """A context in which the first function of one score that is not affine gets 0 for it."""

    class Mode(torch.overrides.TorchFunctionMode):
        done = False

        def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            def at(value: float) -> Any:
                return func(torch.full_like(args[0], value), *args[1:], **kwargs or {})

            if not self.done and args and is_score(args[0]) and is_score(middle := at(0)):
                self.done = not torch.allclose(at(2) - middle, 2 * (middle - at(-1)), 0.05, 0.01)
                if self.done:
                    return middle
            return func(*args, **kwargs or {})

    def is_score(x: Any) -> bool:
        return (
            torch.is_tensor(x) and x.is_floating_point() and x.shape in ((_PROBES,), (_PROBES, 1))
        )

    return Mode()
