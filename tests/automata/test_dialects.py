"""Each dialect means in its own engine what the regex means in Python's `re`."""

import functools
import json
import random
import re
import shutil
import subprocess

import numpy as np
import polars as pl
import pytest

from lamfa_jax import to_dialect
from lamfa_jax.automata.pattern import compiled

CHARS = 'ab1-^]&~/\\" {.\n\r\0\x1c\x85\xa0\xadé\u0378٣\u2028\uffff😀😁\U000e0001\U0010ffff'
CLASSES = [
    ".",
    r"\d",
    r"\s",
    r"\S",
    r"[^\d\n]",
    r"[\s\S]",
    r"[^\s\S]",
    "[]a]",
    "[😀-😎]",
    "[^\0-a]",
]
COUNTS = ["*", "+", "?", "*?", "{2}", "{,2}", "{1,3}", "{2,}", "{0}"]
PERSON = r'\{"name": "[^"]*", "age": [0-9]+\}'
FIXED = [
    *((re.escape(char) + "+", [char * 2, *CHARS]) for char in CHARS),
    *((atom, [*CHARS, ""]) for atom in [*CLASSES, r"\w", r"\W", "[+--]", "[a&&b]", "[[:a]"]),
    (PERSON, ['{"name": "字\n😀", "age": 7}', '{"name": "", "age": 7}\n']),
    ("", ["", "a", "\n"]),
    (r"^(?P<x>a|)\N{DIGIT ONE}\101{,}x{}{a$", ["1x{}{a", "a1AAx{}{a", "1x{}{a\n", "1x{a"]),
    ("(a+)?b|((a{2})){2}", ["b", "aab", "aa", "aaaa"]),
    ("(ab)*.+", ["ab", "abab", "abc", ""]),
    ("a{1001,2500}", ["a" * n for n in (1000, 1001, 2000, 2001, 2002, 2500, 2501)]),
    ("(a{600}b){1,4}", [("a" * 600 + "b") * n for n in range(6)]),
    ("(a{30}b){40,}", [("a" * 30 + "b") * n for n in (39, 40, 41)]),
    ("((a?b*)+|c{2}|)*d", ["d", "abbaccd", "cd"]),
]


def random_regex(rng, depth=3):
    """A regex, and a function that draws texts of about its shape."""
    kind = rng.randrange(4) if depth else 4
    parts = [random_regex(rng, depth - 1) for _ in range(rng.randint(1, 3) if depth else 0)]
    texts = [text for text, _ in parts]
    if kind < 2:
        return "".join(texts), lambda: "".join(draw() for _, draw in parts)
    if kind == 2:
        return f"({'|'.join(texts + [''] * rng.randrange(2))})", lambda: rng.choice(parts)[1]()
    if kind == 3:
        draw = parts[0][1]
        text = f"(?:{texts[0]}){rng.choice(COUNTS)}"
        return text, lambda: "".join(draw() for _ in range(rng.randrange(3)))
    listed = re.escape("".join(rng.sample(CHARS, 3)))
    atom = rng.choice([re.escape(rng.choice(CHARS)), f"[{listed}]", f"[^{listed}]", *CLASSES[:2]])
    return atom, lambda: rng.choice(re.findall(atom, CHARS))


@functools.cache
def cases():
    rng, found = random.Random(0), list(FIXED)
    for regex, draw in (random_regex(rng) for _ in range(80)):
        words = [draw()[:12] for _ in range(8)]
        found.append((regex, [*words, words[0] + "\n", words[1][1:], rng.choice(CHARS) + words[2]]))
    return found


def in_node(jobs):
    if not shutil.which("node"):
        pytest.skip("node is not on PATH")
    code = """const jobs = JSON.parse(require("fs").readFileSync(0));
    console.log(JSON.stringify(jobs.map(([p, words]) => words.map(w => eval(`/${p}/u`).test(w))
    )))"""
    return json.loads(
        subprocess.check_output(["node", "-e", code], input=json.dumps(jobs).encode())
    )


def in_rust(jobs):
    return [pl.Series(words).str.contains(regex).to_list() for regex, words in jobs]


def searched_by(module):
    return lambda jobs: [
        [bool(pytest.importorskip(module).search(regex, x)) for x in words] for regex, words in jobs
    ]


class Bytes:
    """A tokenizer for llguidance: each byte, some longer tokens, and the end."""

    tokens = (*(bytes([x]) for x in range(256)), b'{"', b'": ', b"name", b"42", b'",', b"\xffend")
    eos_token_id, bos_token_id = len(tokens) - 1, None

    def __call__(self, text):
        return list(bytes(text))


@functools.cache
def byte_tokenizer():
    llguidance = pytest.importorskip("llguidance")
    return llguidance.LLTokenizer(llguidance.TokenizerWrapper(Bytes()), slices=[])


def matcher(kind, text):
    llguidance = pytest.importorskip("llguidance")
    found = llguidance.LLMatcher(byte_tokenizer(), llguidance.grammar_from(kind, text), log_level=0)
    assert not found.is_error(), (text, found.get_error())
    return found


def in_llguidance(jobs):
    def accepts(start, word):
        state = start.deep_copy()
        return state.consume_tokens(list(word.encode())) and state.is_accepting()

    starts = [matcher("gbnf", grammar) for grammar, _ in jobs]
    return [[accepts(x, word) for word in job[1]] for x, job in zip(starts, jobs, strict=True)]


ENGINES = {
    "python": searched_by("re"),
    "javascript": in_node,
    "rust": in_rust,
    "re2": searched_by("re2"),
    "gbnf": in_llguidance,
}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("dialect", ENGINES)
def test_the_engine_matches_what_python_does(dialect):
    jobs = [(to_dialect(regex, dialect, anchored=True), words) for regex, words in cases()]
    expected = [[bool(compiled(regex).fullmatch(x)) for x in words] for regex, words in cases()]
    for job, found, wanted in zip(jobs, ENGINES[dialect](jobs), expected, strict=True):
        assert found == wanted, job
        assert len(job[0].splitlines()) == 1 + (dialect == "gbnf")
    assert 0.3 < np.concatenate(expected).mean() < 0.7


def test_outlines_core_can_write_every_word():
    outlines, rng = pytest.importorskip("outlines_core"), random.Random(0)
    vocabulary = outlines.Vocabulary(0, {"a": [1], "b": [2]})
    words = [f"{n:b}"[1:].replace("0", "a").replace("1", "b") for n in range(1, 64)]
    parts = ["a", "b", "a?", "b*", "(a|ab)", "(ba|b)", "(|a)", "(ab)?", "[ab]", "(a|b?)+"]
    for _ in range(100):
        regex = "|".join("".join(rng.sample(parts, 2)) for _ in range(rng.randint(1, 2)))
        regex = f"[ab]({regex})" if re.fullmatch(regex, "") else regex
        index = outlines.Index(to_dialect(regex, "rust"), vocabulary)
        for word in words:
            state = index.get_initial_state()
            for char in word:
                state = state and index.get_next_state(state, 1 + (char == "b"))
            assert (state in index.get_final_states()) == bool(re.fullmatch(regex, word)), regex


@pytest.mark.parametrize("dialect", ["rust", "gbnf"])
@pytest.mark.parametrize("regex", [PERSON, "[A-Z]{2}-[0-9]{3}|[0-9]{5}", "no|none|😀.{2}"])
def test_a_constrained_model_writes_only_matches(regex, dialect):
    rng, texts = np.random.default_rng(0), set()
    bigrams = rng.normal(size=(len(Bytes.tokens),) * 2)
    bigrams[:, [ord('"'), ord("}")]] += 3  # So that it ends soon.
    start = matcher({"rust": "regex"}.get(dialect, dialect), to_dialect(regex, dialect))
    for _ in range(30):
        state, token, text = start.deep_copy(), Bytes.eos_token_id, b""
        while True:
            allowed = np.frombuffer(state.compute_logit_bias(), np.uint8)[: len(bigrams)] > 0
            logits = bigrams[token] + rng.gumbel(size=len(bigrams))
            if (token := int(np.where(allowed, logits, -np.inf).argmax())) == Bytes.eos_token_id:
                break
            assert state.consume_token(token)
            text += Bytes.tokens[token]
        texts.add(text.decode())
    assert len(texts) > 5 and all(re.fullmatch(regex, text) for text in texts)


def test_a_pattern_keeps_its_shape():
    for regex in (PERSON, "[A-Z]{2}-[0-9]{3}|[0-9]{5}", r"(yes|no)(, [a-z]+)*\."):
        assert {to_dialect(regex, x) for x in ENGINES if x != "gbnf"} == {regex}
    gbnf = r'text ::= "{\"name\": \"" [^"]* "\", \"age\": " [0-9]+ "}"'
    assert to_dialect(PERSON, "gbnf").splitlines() == ["root ::= text", gbnf]
    assert to_dialect("(a?b*)+", "gbnf").endswith('= ("a" | "b")*')  # As llama.cpp needs.


def test_javascript_keeps_the_halves_of_a_pair_apart():
    regex = to_dialect("\ud83d\ude00|\udc80", "javascript", anchored=True)
    assert in_node([(regex, ["😀", "\udc80"])]) == [[False, True]]


@pytest.mark.parametrize(
    ("regex", "dialect", "cause"),
    [
        ("a", "perl", "unknown dialect 'perl'"),
        (r"(a)\1", "re2", "backreference"),
        ("a\udc80", "rust", "half of a surrogate pair"),
        (None, "rust", "must be a str"),
    ],
)
def test_what_cannot_be_written_is_refused(regex, dialect, cause):
    with pytest.raises(ValueError, match=cause):
        to_dialect(regex, dialect)
