"""The adapter for PyTorch's recurrent classifiers, and the guide that uses it."""

import re
from pathlib import Path

import numpy as np
import pytest

from lamfa_jax import DFA, extract_lstar, from_torch_rnn
from tests.acceptors_playing import label
from tests.automata.oracles import words_up_to

torch = pytest.importorskip("torch")
nn = torch.nn
WORDS = list(words_up_to("abc", 4))[1:]


def network_labels(acceptor, words):
    return np.array([label(acceptor, word) for word in words])


def outputs(rnn, embed, start=None):
    """The top layer's last output for each word, from one call on the whole word."""
    rows = []
    for word in WORDS:
        inputs = embed(torch.tensor(["abc".index(symbol) for symbol in word]))
        rows.append(rnn(inputs, start)[0][-1])
    return torch.stack(rows)


def balanced_head(features, classes):
    """A head that accepts about half of the words."""
    head = nn.Linear(features.shape[1], classes).to(features.dtype)
    head.bias.data -= head(features).mean(dim=0).data
    return head


@pytest.mark.parametrize(
    "cell, options",
    [
        (nn.RNN, {"nonlinearity": "relu"}),
        (nn.GRU, {"num_layers": 3, "batch_first": True, "dropout": 0.5}),
        (nn.LSTM, {"num_layers": 2, "bias": False}),
        (nn.LSTM, {"num_layers": 2, "proj_size": 4, "dtype": torch.float64}),
    ],
)
def test_it_labels_words_as_the_modules_do(cell, options):
    torch.manual_seed(0)
    rnn, embed = cell(5, 6, **options).eval(), nn.Embedding(3, 5, dtype=options.get("dtype"))
    start = torch.randn(rnn.num_layers, rnn.proj_size or 6, dtype=options.get("dtype"))
    if cell is nn.LSTM:
        start = start, torch.randn(rnn.num_layers, 6, dtype=options.get("dtype"))
    features = outputs(rnn, embed, start)
    head = balanced_head(features, 2)
    expected = (head(features).argmax(dim=1) == 1).tolist()
    rnn.train()
    acceptor = from_torch_rnn(rnn, head, symbols="abc", embedding=embed, initial_state=start)
    assert network_labels(acceptor, WORDS).tolist() == expected and 20 < sum(expected) < 100
    assert rnn.training


def test_one_hot_input_padding_and_each_kind_of_head():
    torch.manual_seed(0)
    rnn = nn.GRU(4, 6)
    features = outputs(rnn, lambda indices: torch.eye(4)[indices + 1])
    logit, three = balanced_head(features, 1), balanced_head(features, 3)
    positive = (logit(features)[:, 0] > 0).numpy()
    for head, accept_class, expected in [
        (logit, 1, positive),
        (logit, 0, ~positive),
        (nn.Sequential(nn.Dropout(0.5), logit, nn.Sigmoid()), 1, positive),
        (lambda h: logit(h)[:, 0] > 0, 1, positive),
        (three, 2, (three(features).argmax(dim=1) == 2).numpy()),
    ]:
        acceptor = from_torch_rnn(rnn, head, symbols=[None, *"abc"], accept_class=accept_class)
        assert (network_labels(acceptor, WORDS) == expected).all() and expected.any()


@pytest.mark.parametrize(
    "change, message",
    [
        ({"rnn": nn.LSTM(3, 4, bidirectional=True)}, "bidirectional.*Classifier"),
        ({"rnn": nn.Linear(3, 4)}, "takes a torch.nn.RNN, GRU or LSTM, not a Linear"),
        ({"symbols": "ab"}, "not one-hot for 2 symbols; pass its embedding"),
        ({"embedding": nn.Embedding(2, 3)}, "3 symbols, but the embedding has 2 rows"),
        ({"embedding": nn.Embedding(3, 5)}, r"must return shape \(3, 3\)"),
        ({"initial_state": torch.zeros(1, 4)}, r"shape \[1, 4\] and \[1, 4\]"),
        ({"accept_class": 2}, "accept_class must be below 2"),
        ({"head": lambda h: h[:, :, None]}, "head must return a tensor"),
        ({"head": lambda h: h[:, 0] * torch.nan}, "head returned NaN"),
        ({"head": None}, "must be modules or functions"),
    ],
)
def test_a_mistake_is_named(change, message):
    arguments = {"rnn": nn.LSTM(3, 4), "head": nn.Linear(4, 2), "symbols": "abc"} | change
    with pytest.raises(ValueError, match=message):
        extract_lstar(from_torch_rnn(**arguments))


def test_the_guide_leads_from_a_classifier_to_its_faults(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    guide = (Path(__file__).parents[2] / "docs" / "classifiers.md").read_text("utf-8")
    training, own = re.findall(r"^```python\n(.*?)^```", guide, re.M | re.S)
    exec(training, names := {})
    rule = DFA.from_regex("(ab|c)*d")
    assert any(dfa.difference(rule) is None for dfa in names["result"].hypotheses)
    assert (tmp_path / "runs" / "abcd" / "report.html").exists()
    torch.manual_seed(0)
    exec(own, names)
    embed, gru, head, result = (names[name] for name in ("embed", "gru", "head", "result"))
    assert len(result.faults) >= 10
    for fault in result.faults:
        indices = torch.tensor([*map(int, fault.word)])
        output = gru(embed(indices))[0][-1] if fault.word else torch.zeros(8)
        assert bool(head(output).argmax()) == fault.accepted == ("000" in "".join(fault.word))


def test_a_probability_is_told_from_a_logit_however_it_is_made():
    torch.manual_seed(0)
    rnn, linear = torch.nn.GRU(2, 4), torch.nn.Linear(4, 1)
    torch.nn.init.constant_(linear.bias, 0.1)
    states = np.random.default_rng(0).uniform(-1, 1, (200, 4)).astype(np.float32)
    expected = (linear(torch.tensor(states))[:, 0] > 0).tolist()
    assert 20 < sum(expected) < 180
    for head in (linear, lambda h: linear(h).sigmoid(), lambda h: linear(h) / 10):
        assert from_torch_rnn(rnn, head, symbols="ab").accepts(states).tolist() == expected


@pytest.mark.parametrize("batch_first", [True, False])
@pytest.mark.parametrize(
    "last",
    [
        nn.LogSigmoid(),
        nn.Softplus(beta=3),
        nn.Tanh(),
        nn.Hardsigmoid(),
        nn.ReLU(inplace=True),
        nn.ELU(),
        torch.exp,
        lambda z: 100 * z.sigmoid()[:, 0],
        lambda z: z.sigmoid().log2(),
        lambda z: (z.sigmoid() + 1e-6).log(),
        lambda z: -(-z).exp(),
        lambda z: torch.cat([0 * z, z], dim=1).log_softmax(dim=1)[:, 1],
        lambda z: torch.cat([0 * z, z], dim=1).log_softmax(dim=1),
    ],
)
def test_a_monotone_last_layer_leaves_the_language_as_it_is(last, batch_first):
    torch.manual_seed(0)
    rnn, hidden = nn.LSTM(3, 6, batch_first=batch_first), nn.Sequential(nn.Linear(6, 8), nn.ReLU())
    features = hidden(outputs(rnn, lambda indices: torch.eye(3)[indices]))
    linear = balanced_head(features, 1)
    expected = (linear(features)[:, 0] > 0).tolist()
    linear.bias.data -= 2
    acceptor = from_torch_rnn(rnn, lambda h: last((linear(hidden(h)) + 2) * 3), symbols="abc")
    assert network_labels(acceptor, WORDS).tolist() == expected and 20 < sum(expected) < 100


def test_a_logit_that_is_always_negative_is_no_log_probability():
    head = nn.Sequential(nn.Tanh(), nn.Linear(4, 1))
    nn.init.constant_(head[1].weight, 0.05)
    nn.init.constant_(head[1].bias, -0.4)
    acceptor = from_torch_rnn(nn.GRU(3, 4), head, symbols="abc")
    assert not network_labels(acceptor, WORDS).any()


def test_a_head_of_another_width_is_named():
    acceptor = from_torch_rnn(torch.nn.LSTM(2, 3), torch.nn.Linear(6, 2), symbols="ab")
    with pytest.raises(ValueError, match=r"head failed on .* \(1, 3\)"):
        extract_lstar(acceptor)
