"""PyTorch modules as people write them, each against its own plain output."""

import numpy as np
import pytest

from lamfa_jax import DFA, extract_dfa, from_torch
from tests.teachers.teaching import teacher_of

torch = pytest.importorskip("torch")

IDS = {"symbols": [None, None, "a", "b"], "bos_id": 1, "eos_id": 0}
TABLE = np.float32([[0, 0, 0, 0], [0, 0, 12, 0], [0, 0, 0, 12], [12, 0, 12, 0]])


class Bigram(torch.nn.Module):
    """A model of (ab)+."""

    def __init__(self):
        super().__init__()
        self.table = torch.nn.Embedding.from_pretrained(torch.tensor(TABLE), freeze=False)
        self.dropout = torch.nn.Dropout(0.5)

    def forward(self, tokens):
        return self.dropout(self.table(tokens))


def assert_gives_the_rule(module):
    result = extract_dfa(*from_torch(module, **IDS), num_samples=300, max_len=12)
    assert result.dfa.difference(DFA.from_regex("(ab)+")) is None


class Merging(Bigram):
    """Like a LoRA layer, it holds its update within its weights while it is not training."""

    merged = False

    def train(self, mode=True):
        if self.merged == mode:
            self.table.weight.data += -0.1 if mode else 0.1
            self.merged = not mode
        return super().train(mode)


@pytest.mark.parametrize("training", [True, False])
def test_a_module_whose_train_changes_it_is_left_as_it_was(training):
    module = torch.nn.Sequential(Merging()).train(training)
    before = module[0].table.weight.detach().clone()
    assert_gives_the_rule(module)
    assert torch.equal(module[0].table.weight, before)
    assert (module[0].merged, module[0].training) == (not training, training)


def test_buffers_and_frozen_weights_are_left_as_they_were():
    class Thawing(Bigram):
        def train(self, mode=True):
            self.requires_grad_(mode)
            self.scale += -1e4 if mode else 1e4
            return super().train(mode)

    module = Thawing().requires_grad_(False)
    module.register_buffer("scale", torch.tensor(0.1))
    from_torch(module, **IDS)[1](module, np.array([[1, 2]]))
    assert module.scale == torch.tensor(0.1) and not module.table.weight.requires_grad


def test_logits_with_time_first_are_named():
    class TimeFirst(Bigram):
        def forward(self, tokens):
            return super().forward(tokens.T)

    module, model = from_torch(TimeFirst(), **IDS)
    with pytest.raises(ValueError, match="They have time first"):
        teacher_of(model, module)


class LikeNanoGPT(Bigram):
    def forward(self, tokens, targets=None):
        logits = super().forward(tokens)
        if targets is None:
            return logits[:, [-1]], None
        return logits, torch.nn.functional.cross_entropy(logits.flatten(0, 1), targets.view(-1))


class LastOnly(Bigram):
    def forward(self, tokens):
        return super().forward(tokens)[:, -1]


@pytest.mark.parametrize("kind", [LikeNanoGPT, LastOnly])
def test_logits_of_the_last_position_alone(kind):
    assert_gives_the_rule(kind())
    module, model = from_torch(kind(), **IDS)
    for tokens in (np.array([[1]]), np.array([[1, 2, 3], [1, 3, 3]]), np.array([[1], [2]])):
        np.testing.assert_array_equal(model(module, tokens), TABLE[tokens])


def exported(module, free=True):
    shapes = [{0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}] if free else None
    return torch.export.export(module, (torch.ones(2, 3, dtype=torch.long),), dynamic_shapes=shapes)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize(
    "convert",
    [
        exported,
        lambda module: exported(module).module(),
        torch.jit.script,
        lambda module: torch.jit.freeze(torch.jit.script(module)),
    ],
    ids=["program", "exported", "scripted", "frozen"],
)
def test_a_compiled_module(convert):
    assert_gives_the_rule(convert(Bigram().eval()))


def test_an_export_that_cannot_work_names_its_cause():
    with pytest.raises(ValueError, match=r"fixed shape \[2, 3\].*dynamic_shapes"):
        from_torch(exported(Bigram().eval(), free=False), **IDS)
    with pytest.raises(ValueError, match="before any export"):
        extract_dfa(*from_torch(exported(Bigram().train()), **IDS))


@pytest.mark.parametrize("layer", ["LSTM", "GRU", "TransformerEncoderLayer"])
def test_a_layer_that_takes_time_first_is_named(layer):
    class Mixing(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.head = torch.nn.Embedding(4, 8), torch.nn.Linear(8, 4)
            self.layer = getattr(torch.nn, layer)(8, 2 if "Layer" in layer else 8)

        def forward(self, tokens):
            output = self.layer(self.embed(tokens))
            return self.head(output if "Layer" in layer else output[0])

    torch.manual_seed(0)
    module, model = from_torch(Mixing(), **IDS)
    with pytest.raises(ValueError, match=r"mixes the rows.*batch_first=True"):
        teacher_of(model, module)
