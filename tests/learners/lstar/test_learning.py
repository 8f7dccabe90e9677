"""`extract_lstar` on known languages, against the automaton that plays the network."""

import dataclasses
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.svm import SVC

from lamfa_jax import DFA, Acceptor, Classifier, extract_lstar
from lamfa_jax.automata.compare import differences
from lamfa_jax.learners.lstar import codes
from lamfa_jax.learners.lstar.abstraction import Partition, svm
from lamfa_jax.learners.lstar.batching import Clock
from lamfa_jax.learners.lstar.membership import ClassifierOracle
from lamfa_jax.learners.lstar.state_graph import StateGraph
from tests.acceptors_playing import brackets, drifting, exact, label, whole_words
from tests.automata.oracles import multiples_of, random_dfa, words_up_to

TOMITA_3 = DFA(tuple("01"), np.array([[0, 1], [2, 0], [3, 4], [2, 3], [4, 4]]), [1, 1, 0, 1, 0])
EMAIL = r"[a-c0-1m-o]+@[a-c0-1m-o]+\.(com|co\.[a-c][a-c])"


def course(result):
    return result.counterexamples, [dfa.delta.tolist() for dfa in result.hypotheses]


def assert_each_hypothesis_is_refuted(result, accepts):
    assert result.hypotheses[-1] is result.dfa
    assert len(result.hypotheses) - len(result.counterexamples) in (0, 1)
    pairs = zip(result.counterexamples, result.refutations, strict=True)
    for dfa, (word, how) in zip(result.hypotheses, pairs, strict=False):
        assert dfa.accepts(word) != accepts(word) == how.accepted
        assert len(dfa.minimize().delta) == len(dfa.delta)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("method", ["auto", "random"])
def test_a_random_automaton_is_learned_exactly(seed, method):
    dfa = random_dfa(seed, 9, "abc")
    network = [exact(dfa), drifting(dfa), whole_words("abc", dfa.accepts)][seed % 3]
    result = extract_lstar(network, method=method, seed=seed)
    assert result.dfa.difference(dfa) is None
    assert (result.verdict, result.stop_reason) == ("regular", "converged")
    assert_each_hypothesis_is_refuted(result, dfa.accepts)
    assert all(
        bool(re.fullmatch(result.regex, "".join(w))) == dfa.accepts(w)
        for w in words_up_to("abc", 4)
    )


def test_the_papers_method_takes_its_published_course_on_tomita_3():
    result = extract_lstar(drifting(TOMITA_3), method="paper", examples=["", "10", "1", "0010"])
    assert [len(dfa.delta) for dfa in result.hypotheses] == [1, 4, 5]
    assert [how.found_by for how in result.refutations] == ["examples", "abstraction"]
    assert result.counterexamples[0] == ("1", "0")
    assert result.dfa.difference(TOMITA_3) is None
    assert_each_hypothesis_is_refuted(result, TOMITA_3.accepts)


def test_the_papers_method_stops_early_where_the_default_does_not():
    network = drifting(DFA.from_regex("[01]*0110"))
    early = extract_lstar(network, method="paper")
    assert early.dfa.num_states == 0 and "give that as an example" in early.verdict_reason
    assert extract_lstar(network).regex == "[01]*0110"


def test_the_first_split_thresholds_the_ten_farthest_coordinates():
    partition, others = Partition(svm), np.array([[-1.0] * 12, [1.0] * 12])
    partition.refine(np.arange(1.0, 13.0), others)
    corners = np.array(list(np.ndindex(*[2] * 12))) * np.arange(1.0, 13.0)
    assert len({partition.cell(corner * 0.51) for corner in corners}) == 2**10
    assert len({partition.cell(corner * 0.49) for corner in corners}) == 1
    assert partition.cell(corners[0]) == partition.cell(corners[0b1100_0000_0000])


def test_a_later_split_is_scikit_learns_svm_in_one_cell():
    rng, partition = np.random.default_rng(0), Partition(svm)
    partition.refine(np.full(2, 20.0), np.zeros((1, 2)))
    others, vector, probes = (
        rng.normal(size=(30, 2)),
        np.array([2.5, 0]),
        rng.normal(0, 2, (300, 2)),
    )
    far = partition.cell(np.array([20.0, 0]))
    partition.refine(vector, others)
    expected = SVC(C=10_000).fit([*others, vector], [0] * 30 + [1]).predict(probes)
    assert 10 < expected.sum() < 290
    assert [partition.cell(x) == partition.cell(vector) for x in probes] == expected.tolist()
    assert partition.cell(np.array([20.0, 0])) == far


def test_a_split_that_the_svm_cannot_make_is_still_made():
    partition, others = Partition(svm), np.array([[0, 1e3], [2e-9, 1e3]])
    partition.refine(np.array([20.0, 0]), others)
    partition.refine(np.array([1e-9, 1e3]), others)
    assert partition.cell(np.array([1e-9, 1e3])) != partition.cell(others[0])


@pytest.mark.parametrize("planted", ["1", "0110", "01101001101"])
@pytest.mark.parametrize("recurrent", [True, False])
def test_a_single_wrong_short_word_is_found_and_shown(planted, recurrent):
    rule = multiples_of(3)

    def accepts(word):
        return rule.accepts(word) != ("".join(word) == planted)

    def read(h):  # The state is the word itself, in binary behind a 1.
        return [accepts(bin(number)[3:]) for number in h[:, 0].tolist()]

    network = whole_words("01", accepts)
    if recurrent:
        network = Acceptor("01", [1], _keeping_the_remainder, read)
    result = extract_lstar(network)
    assert all(result.dfa.accepts(word) == accepts(word) for word in words_up_to("01", 12))
    assert_each_hypothesis_is_refuted(result, accepts)
    index = [dfa.difference(rule) for dfa in result.hypotheses].index(None)
    assert result.counterexamples[index] == tuple(planted)
    if len(planted) > 1:  # A word of one symbol is too common to count as an exception.
        assert result.simplest == index and f"{planted!r}" in result.summary()
        assert [fault.word for fault in result.faults] == [tuple(planted)]


@pytest.mark.parametrize("symbols, planted", [("abcd", "dacbbdca"), ("ab", "abbabaabbbaabab")])
def test_a_classifier_is_tried_on_longer_words_before_it_passes(symbols, planted):
    network = whole_words(symbols, lambda word: word.endswith("a") != (word == planted))
    result = extract_lstar(network)
    assert result.counterexamples[0] == tuple(planted)
    assert result.dfa.difference(DFA.from_regex(f"[{symbols}]*a")) == tuple(planted)
    for word in (symbol + planted for symbol in symbols):  # It makes no rule of that word.
        assert result.dfa.accepts(word) == word.endswith("a")
    assert f"all words up to length {len(planted)}," in result.verdict_reason


@pytest.mark.parametrize(
    "learned, intended, method",
    [
        ("deadbeef", "deadbeef", "auto"),  # The network is right, and the result is not.
        ("[ab]*a|b{12}", "[ab]*a", "random"),  # A fault.
    ],
)
def test_a_result_that_the_search_for_faults_refutes_is_not_regular(learned, intended, method):
    dfa = DFA.from_regex(learned)
    network, word = whole_words(dfa.symbols, dfa.accepts), "b" * 12
    word = word if dfa.accepts(word) else learned
    blind = extract_lstar(network, method=method, seed=1)
    result = extract_lstar(network, method=method, seed=1, intended=intended)
    assert course(result) == course(blind) and not result.dfa.accepts(word)
    assert (result.verdict, result.stop_reason) == ("approximate", "converged")
    assert f"rejects {word!r}, which the network accepts" in result.verdict_reason
    told = extract_lstar(network, examples=[word], intended=intended)
    assert told.verdict == "regular" and told.dfa.difference(dfa) is None


@pytest.mark.parametrize("method", ["paper", "random"])
def test_an_example_that_refutes_the_result_is_named(method):
    word = "b" * 40
    dfa = DFA.from_regex(f"[ab]*a|{word}")
    network = Acceptor(
        "ab", [0], lambda h, a: dfa.delta[h, a[:, None]], lambda h: dfa.accepting[h[:, 0]]
    )
    result = extract_lstar(network, method=method, examples=["a", "b", word])
    assert (result.verdict, result.stop_reason) == ("approximate", "converged")
    assert "which the network accepts" in result.verdict_reason and not result.dfa.accepts(word)


@pytest.mark.parametrize("seed", range(8))
def test_a_lone_word_as_long_as_the_short_ones_does_not_become_a_rule(seed):
    rule, rng = random_dfa(seed, 3, "ab"), np.random.default_rng(seed)
    planted = "".join(rng.choice(["0", "1"], 11))

    def step(h, a):  # The rule's state, and the word in binary behind a 1.
        return np.stack([rule.delta[h[:, 0].astype(int), a], 2 * h[:, 1] + a], axis=1)

    def accepts(h):
        return rule.accepting[h[:, 0].astype(int)] != (h[:, 1] == int("1" + planted, 2))

    found = differences(extract_lstar(Acceptor("ab", [0.0, 1.0], step, accepts)).dfa, rule, 3)
    assert [*found.only_first, *found.only_second] == [tuple("ab"[int(x)] for x in planted)]


def test_a_fault_that_the_result_shares_leaves_it_regular():
    result = extract_lstar(drifting(DFA.from_regex("[ab]*a|bbb")), intended="[ab]*a")
    assert result.verdict == "regular" and [x.word for x in result.faults] == [tuple("bbb")]


def test_jax_code_that_uses_at_is_told_to_be_jitted():
    def step(h, a):
        return h.at[:, 0].add(a) % 2

    with pytest.raises(AttributeError, match=r"wrap it in jax\.jit"):
        extract_lstar(Acceptor("ab", [0], step, lambda h: h[:, 0] == 0))
    network = Acceptor("ab", [0], jax.jit(step), lambda h: h[:, 0] == 0)
    assert extract_lstar(network).dfa.difference(DFA.from_regex("(a|ba*b)*")) is None


def _keeping_the_remainder(h, a):
    """Past 40 symbols, the word gives way to one of 40 with the same remainder."""
    word = 2 * h + a[:, None]
    return np.where(word < 1 << 41, word, (1 << 40) + (word - (1 << 41)) % 3)


@pytest.mark.parametrize("pattern", [EMAIL, "[0-9]{4}-[0-9]{2}-[0-9]{2}", "open sesame|[a-z]"])
def test_a_sparse_language_is_found_by_its_states_with_no_example(pattern):
    dfa = DFA.from_regex(pattern)
    result = extract_lstar(drifting(dfa))
    assert result.dfa.difference(dfa) is None
    assert "far states" in [how.found_by for how in result.refutations]


def test_a_classifier_of_a_sparse_language_needs_examples():
    network, dfa = whole_words("abc01mno@.", re.compile(EMAIL).fullmatch), DFA.from_regex(EMAIL)
    assert "rejects every word that was tried" in extract_lstar(network).verdict_reason
    assert extract_lstar(network, examples=["a@b.com", "a@b.co.ab"]).dfa.difference(dfa) is None


@pytest.mark.parametrize("method", ["auto", "random", "paper"])
@pytest.mark.parametrize("rare", ["accepted", "rejected"])
def test_tests_that_all_get_one_answer_are_not_enough(method, rare):
    pattern = "([0-9]{3}-){5}[0-9]" if method == "random" else "[0-9]{3}-[0-9]{4}"
    phone = DFA.from_regex(pattern)
    dfa = DFA(phone.symbols, phone.delta, phone.accepting == (rare == "accepted"))
    network = exact(dfa) if method == "paper" else whole_words(dfa.symbols, dfa.accepts)
    result = extract_lstar(network, method=method)
    assert (result.verdict, result.stop_reason) == ("approximate", "converged")
    assert result.verdict_reason.startswith(f"no {rare} word was found")


def test_one_state_is_regular_where_no_word_of_a_tested_length_was_left_out():
    counter = Acceptor("a", [0], lambda h, a: h + 1, lambda h: h[:, 0] >= 0)
    for network in (counter, whole_words("a", lambda word: True)):
        result = extract_lstar(network)
        assert (result.verdict, result.regex) == ("regular", "a*")


def test_the_empty_word_alone_is_not_enough():
    result = extract_lstar(whole_words("0123456789-", re.compile(r"(\d{3}-\d{4})?").fullmatch))
    assert result.verdict == "approximate"
    assert result.verdict_reason.startswith("no accepted word was found but the empty one")


@pytest.mark.parametrize("accepting", [True, False])
def test_one_state_is_regular_where_every_state_was_visited(accepting):
    result = extract_lstar(exact(DFA(("a", "b"), np.array([[1, 0], [0, 0]]), [accepting] * 2)))
    assert result.verdict == "regular" and result.dfa.accepting.tolist() == [accepting]


def test_a_network_with_few_states_is_checked_on_every_word():
    dfa = DFA.from_regex("(b*(ab*){70})*")
    result = extract_lstar(exact(dfa))
    assert result.dfa.difference(dfa) is None and "on every word" in result.verdict_reason
    assert "up to length" in extract_lstar(drifting(multiples_of(3))).verdict_reason


def test_more_effort_reaches_a_later_fault():
    network = drifting(DFA.from_regex("(a{0,30}b)*a{0,30}|b*c[abc]*"))
    sizes = [extract_lstar(network, effort=effort).dfa.num_states for effort in (1, 4)]
    assert sizes[0] < 30 < sizes[1]


def test_500_states_over_10_symbols():
    rng = np.random.default_rng(0)
    dfa = DFA(tuple("0123456789"), rng.integers(500, size=(500, 10)), rng.random(500) < 0.5)
    result = extract_lstar(exact(dfa), max_states=500)
    assert result.dfa.difference(dfa) is None and result.model_calls < 500


def test_hypotheses_count_ever_deeper():
    result = extract_lstar(brackets("()abcdefghijklmnopqrstuvwxyz"), max_states=9)
    depths = [sum(h.accepts("(" * n + ")" * n) for n in range(1, 20)) for h in result.hypotheses]
    assert depths[-7:] == [2, 3, 4, 5, 6, 7, 8]
    assert (result.verdict, result.stop_reason) == ("approximate", "state_limit")
    assert "max_states=9" in result.verdict_reason


@pytest.mark.parametrize(
    "symbols, accepts",
    [
        ("ab", lambda w: w == "a" * (len(w) // 2) + "b" * (len(w) // 2)),
        ("abc", lambda w: w == "".join(x * (len(w) // 3) for x in "abc")),
        ("ab", lambda w: w == w[::-1]),
        ("ab", lambda w: w.count("a") > w.count("b")),
        ("a", lambda w: len(w) ** 0.5 % 1 == 0),
    ],
)
def test_a_language_that_is_not_regular_never_converges(symbols, accepts):
    result = extract_lstar(whole_words(symbols, accepts), max_states=30)
    assert result.stop_reason == "state_limit" and result.dfa.num_states <= 30
    assert_each_hypothesis_is_refuted(result, lambda word: accepts("".join(word)))


@pytest.mark.parametrize("intended", ["1*(01*01*)*", "function", "dfa"])
def test_the_faults_are_the_shortest_by_brute_force(intended):
    learned = DFA.from_regex("(1|0(1?1?|1111+)0)*|0+1")
    rule = DFA.from_regex("1*(01*01*)*", "10")
    given = {"function": rule.accepts, "dfa": rule}.get(intended, intended)
    result = extract_lstar(drifting(learned), intended=given)
    for accepted in (True, False):
        wrong = [
            w for w in words_up_to("01", 12) if learned.accepts(w) == accepted != rule.accepts(w)
        ]
        found = [fault.word for fault in result.faults if fault.accepted == accepted]
        assert [word for word in found if len(word) <= 12] == wrong[:10] != []
    assert all(0 <= fault.seconds <= result.seconds for fault in result.faults)
    assert course(result) == course(extract_lstar(drifting(learned)))  # It does not steer.


@pytest.mark.parametrize("intended", [EMAIL, lambda word: re.fullmatch(EMAIL, "".join(word))])
def test_faults_too_long_for_brute_force_are_found(intended):
    learned = DFA.from_regex(EMAIL + r"|[01]{2,}\.com")
    result = extract_lstar(drifting(learned), intended=intended, examples=["a@b.com", "00.com"])
    shortest = ["".join(fault.word) for fault in result.faults[:4]]
    assert all(re.fullmatch(r"[01]{2}\.com", word) for word in shortest[:2])
    assert all(fault.accepted and learned.accepts(fault.word) for fault in result.faults)


def test_a_wrong_empty_string_hides_no_other_fault():
    result = extract_lstar(drifting(DFA.from_regex("(a|ba)*")), intended="a+")
    assert [fault.word for fault in result.faults[:2]] == [(), ("b", "a")]
    assert "no word was found" in extract_lstar(exact(TOMITA_3), intended=TOMITA_3).summary()


def test_the_seed_decides_the_course():
    network = whole_words("abcd", lambda word: len(word) > 9 and "cab" in word)
    first, again, other = (course(extract_lstar(network, seed=s, max_states=9)) for s in (1, 1, 2))
    assert first == again != other


def test_a_cached_step_is_not_taken_again():
    network, rows = drifting(multiples_of(5)), []
    counting = dataclasses.replace(
        network, step=lambda h, a: rows.append(len(a)) or network.step(h, a)
    )
    teacher = StateGraph(counting, Clock(), 10**7)
    words = [codes.encode(word) for word in words_up_to((0, 1), 9)]
    expected = [label(network, codes.decode(word, "01")) for word in words]
    assert teacher.labels(words).tolist() == expected
    assert len(rows) < 15 and sum(rows) < 1.05 * len(words)
    rows.clear()
    assert teacher.table(words[:31], words[:63])[0].tolist() == expected[:63] and not rows


@pytest.mark.parametrize("recurrent", [True, False])
def test_a_full_cache_changes_no_answer_and_bounds_the_memory(recurrent):
    dfa, words = multiples_of(7), [codes.encode(word) for word in words_up_to((0, 1), 6)]
    expected = [[dfa.accepts(codes.decode(u + v, "01")) for v in words[:31]] for u in words]
    held = []
    for size in (10**8, 20_000):
        teacher = StateGraph(drifting(dfa), Clock(), size)
        if not recurrent:
            teacher = ClassifierOracle(whole_words("01", dfa.accepts), Clock(), size)
        for start in range(0, len(words), 16):
            part = slice(start, start + 16)
            assert teacher.table(words[part], words[:31]).tolist() == expected[part]
        held.append(len(teacher._vectors if recurrent else teacher._known))
    assert held[1] < held[0] / 3


def test_a_jax_network_is_compiled_for_a_few_batch_sizes():
    dfa, sizes = multiples_of(7), []

    @jax.jit
    def step(h, a):
        sizes.append(len(a))
        state = jnp.asarray(dfa.delta)[h[:, 0].astype(int), a]
        return jnp.stack([state, jnp.sin(3 * h[:, 1] + a + 1)], axis=1)

    result = extract_lstar(Acceptor("01", jnp.zeros(2), step, jax.jit(lambda h: h[:, 0] == 0)))
    assert result.dfa.difference(dfa) is None and len(sizes) <= 4


def test_long_and_odd_symbols():
    symbols, seen = ("a", "ab", "b", "\0", "字"), set()

    def classify(words):
        seen.update(isinstance(word, tuple) for word in words)
        return np.array([word == ("a", "b") or word == ("\0",) for word in words], int)

    result = extract_lstar(Classifier(symbols, classify), examples=[["ab"]])
    assert result.dfa.accepts(["a", "b"]) and not result.dfa.accepts(["ab"]) and seen == {True}
    assert re.fullmatch(result.regex, "<a><b>") and "<" in result.regex_reason


def test_progress_hears_of_each_counterexample():
    heard = []
    result = extract_lstar(exact(TOMITA_3), max_states=50, progress=lambda *x: heard.append(x))
    assert heard == [("learning", dfa.num_states, 50) for dfa in result.hypotheses[:-1]]
