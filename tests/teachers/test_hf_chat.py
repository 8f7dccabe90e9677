"""Chat models that are built here, against `generate` and the tables that they play."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from lamfa_jax import DFA, audit, extract_dfa, from_hf, load_result
from lamfa_jax.cli import hf_flags
from lamfa_jax.cli.main import main
from lamfa_jax.teachers.huggingface import pretrained
from tests.teachers.test_hf import BYTE_TOKENS, END, byte_tokenizer, tiny, torch

TEMPLATE = (
    "{% for m in messages %}{% if m.role in ('system', 'user', 'assistant') %}"
    "<{{ m.role[0] }}>{{ m.content }}<turn>{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}<a>{% endif %}"
)
SINGLES = [*'0123456789{}":,.?ĠĊ', *"abcdefghijklmnopqrstuvwxyzT"]
PIECES = ['{"n":Ġ"', "Tom", '",Ġ"age":Ġ', "34", "}}", "yes", "no", "Ġthe"]
ASK = [{"role": "user", "content": "go?"}]


def chat_tokenizer(tokens=(END, *SINGLES, *PIECES)):
    tokenizer = byte_tokenizer(list(tokens), [])
    tokenizer.add_special_tokens({"additional_special_tokens": ["<s>", "<u>", "<a>", "<turn>"]})
    tokenizer.chat_template = TEMPLATE
    return tokenizer


def playing(table):
    """A model whose next token depends on its last alone, with a little mass on all the others."""
    tokenizer = chat_tokenizer()
    ids, model = tokenizer.get_vocab(), tiny(len(tokenizer))
    probs = np.full((len(ids), len(ids)), 2e-5)
    probs[:, ids["<turn>"]] = (
        0.5 * np.array([name not in table for name in sorted(ids, key=ids.get)]) + 2e-5
    )
    for last, following in table.items():
        probs[ids[last], [ids[name] for name in following]] = list(following.values())
    logits = torch.tensor(np.log(probs), dtype=torch.float32)

    def play(_, arguments, keywords, output):
        rows = arguments[0] if arguments else keywords["input_ids"]
        output.logits = logits[rows][:, -output.logits.shape[1] :]

    model.register_forward_hook(play, with_kwargs=True)
    return model, tokenizer


NUMBERS = {"<a>": {"7": 0.6, "34": 0.38, "no": 0.02}, "7": {"<turn>": 0.9, "34": 0.1}}
JSON = {
    "<a>": {'{"n":Ġ"': 1},
    '{"n":Ġ"': {"Tom": 1},
    "Tom": {'",Ġ"age":Ġ': 1},
    '",Ġ"age":Ġ': {"34": 1},
    "34": {"}": 0.98, "}}": 0.02},
}


def generated(model, tokenizer, talk, count, **decoding):
    torch.manual_seed(1)
    text = tokenizer.apply_chat_template(talk, tokenize=False, add_generation_prompt=True)
    rows = torch.tensor([tokenizer.encode(text)] * count)
    ends = [0, tokenizer.convert_tokens_to_ids("<turn>")]
    settings = {"do_sample": True, "top_k": 0, "eos_token_id": ends, "pad_token_id": 0} | decoding
    whole = model.generate(
        rows, attention_mask=torch.ones_like(rows), max_new_tokens=10, **settings
    )
    new = whole[:, rows.shape[1] :]
    texts = tokenizer.batch_decode(new, skip_special_tokens=True)
    return [x if row[-1] in ends else None for x, row in zip(texts, new.tolist(), strict=True)]


def test_a_number_is_a_number_and_the_turn_ends_at_the_templates_token():
    result = extract_dfa(*from_hf(*playing(NUMBERS), messages=ASK))
    assert result.regex == "[0-9]+" and result.settings.stop == ""
    assert result.fit.coverage == pytest.approx(0.98, abs=0.005)
    assert result.answers.outside[0].text == "no"
    assert result.answers.outside[0].probability == pytest.approx(0.02, rel=0.02)
    assert result.dfa.accepts("1000") and not result.dfa.accepts("")


def test_json_has_neither_its_values_nor_a_second_brace():
    adapted = from_hf(*playing(JSON), prompt="go?", chat=True, system="be brief")
    result = extract_dfa(*adapted)
    assert result.regex == r'\{"n": "[^"\\\x00-\x1f]*", "age": (0|[1-9][0-9]*)\}'
    assert result.answers.outside[0].text == '{"n": "Tom", "age": 34}}'
    schema = {"type": "object", "required": ["n", "age"]}
    schema["properties"] = {"age": {"type": "integer"}, "n": {"type": "string"}}
    pytest.importorskip("outlines_core")
    found = audit(*adapted, schema)
    assert found.conformance == pytest.approx(result.fit.coverage, abs=0.003)
    assert "".join(found.violations[0].word) == '{"n": "Tom", "age": 34}}'
    assert (found.violations[0].position, found.false_edges[0].symbol) == (23, "}")


def test_an_example_adds_a_label_that_this_question_does_not_get():
    model = playing({"<a>": {"yes": 1}})
    turns = [("user", "a?"), ("assistant", "no"), ("user", "b?"), ("assistant", "yes")]
    talk = [{"role": role, "content": text} for role, text in turns]
    assert extract_dfa(*from_hf(*model, messages=talk, prompt="c?")).regex == "no|yes"


def test_a_choice_that_the_prompt_offers_is_part_of_the_format():
    model = playing({"<a>": {"yes": 0.99, "no": 0.004, "a": 0.006}})
    assert extract_dfa(*from_hf(*model, prompt="a b? say yes or no.", chat=True)).regex == "no|yes"


def test_prose_has_no_format(tmp_path):
    words = dict.fromkeys([*"abcdefgT,.7Ġ", "Ġthe"], 1)
    adapted = from_hf(*playing(dict.fromkeys(["<a>", *words], words)), messages=ASK)
    result = extract_dfa(*adapted, max_len=40)
    assert result.regex is None and "no format" in result.regex_reason
    assert (
        result.settings.num_samples == 16
        and result.answers.typical[0].text[:30] in result.summary()
    )
    result.save(tmp_path)
    assert load_result(tmp_path).summary() == result.summary()
    assert result.fit.coverage == 0 and main(["export", str(tmp_path), "--dialect=gbnf"]) == 2


@pytest.mark.parametrize(
    "decoding", [{}, {"temperature": 0.6}, {"top_k": 6}, {"top_p": 0.8, "temperature": 1.5}]
)
def test_conformance_is_that_of_generate_for_each_prompt(decoding):
    """Tokens hold halves of é, and several characters."""
    tokenizer = chat_tokenizer(BYTE_TOKENS)
    model = tiny(len(tokenizer), initializer_range=0.12)
    rule, prompts = "[^b\n]{0,2}|é.?|.?b", ["a", "bb a"]
    adapted = from_hf(model, tokenizer, prompt=prompts, chat=True, **decoding)
    found = audit(*adapted, rule, num_samples=2_000)
    for prompt, share in zip(prompts, found.by_prompt, strict=True):
        texts = generated(
            model, tokenizer, [{"role": "user", "content": prompt}], 2_500, **decoding
        )
        expected = np.mean([x is not None and bool(re.fullmatch(rule, x)) for x in texts])
        assert share.prompt == prompt and share.conformance == pytest.approx(expected, abs=0.03)
    assert found.conformance == pytest.approx(np.mean([x.conformance for x in found.by_prompt]))


def test_intervals_hold_the_exact_figure():
    digits = dict.fromkeys("0123456789", 0.08) | {"<turn>": 0.19, "a": 0.01}
    table = {x: digits | {"a": 0.05 * (x == "7") + 0.01} for x in "0123456789"} | {"<a>": digits}
    model, tokenizer = playing(table)
    ids = tokenizer.convert_tokens_to_ids([*"0123456789", "<a>", "<turn>"])
    probs = model(torch.tensor([ids])).logits[0].softmax(-1).double().detach().numpy()[:, ids]
    exact = probs[10, :10] @ np.linalg.solve(np.eye(10) - probs[:10, :10], probs[:10, -1])
    adapted = from_hf(model, tokenizer, messages=[ASK, ASK])
    found = [audit(*adapted, "[0-9]+", num_samples=64, seed=seed) for seed in range(10)]
    assert all(x.conformance_bounds[0] <= exact <= x.conformance_bounds[1] for x in found)
    assert sum(x.conformance_interval[0] <= exact <= x.conformance_interval[1] for x in found) >= 9
    assert np.mean([x.conformance for x in found]) == pytest.approx(exact, abs=0.01)


def test_a_stop_that_spans_tokens_and_an_automaton_as_the_rule():
    adapted = from_hf(*playing(JSON), messages=ASK, stop='m",', temperature=0)
    assert audit(*adapted, DFA.from_regex('\\{"n": "To')).conformance == 1


def test_the_model_goes_on_with_the_assistants_turn():
    talk = [*ASK, {"role": "assistant", "content": "7"}]
    result = extract_dfa(*from_hf(*playing(NUMBERS), messages=talk))
    assert [x.text for x in result.answers.typical[:2]] == ["", "34"]


def test_a_run_that_meets_its_time_limit_still_answers(monkeypatch):
    """The clock counts the calls of the model."""
    (model, tokenizer), calls = playing(NUMBERS), []
    adapted = from_hf(model, tokenizer, messages=ASK)
    model.register_forward_hook(lambda *_: calls.append(None))
    monkeypatch.setattr("time.monotonic", lambda: float(len(calls)))
    for limit in range(4, 12):
        calls.clear()
        result = extract_dfa(*adapted, time_limit=limit)
        assert (result.regex, result.stop_reason) == ("[0-9]+", "time_limit")
        assert len(calls) <= limit and result.fit.coverage > 0.9
    assert not audit(*adapted, "[0-9]+", time_limit=1e-6).missing_edges


def test_a_name_that_an_example_copied_is_no_label():
    shown = [(f"{name} is 5", f'{{"n": "{name}", "age": 5}}') for name in ("Tom", "ann")]
    talk = [
        {"role": r, "content": x}
        for y in shown
        for r, x in zip(("user", "assistant"), y, strict=True)
    ]
    assert "Tom" not in extract_dfa(*from_hf(*playing(JSON), messages=talk, prompt="Tom?")).regex


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path, tokenizer = tmp_path_factory.mktemp("chat"), chat_tokenizer()
    model = tiny(len(tokenizer), tie_word_embeddings=False)
    final, ids = model.transformer.ln_f, tokenizer.convert_tokens_to_ids(["7", "34", "<turn>"])
    final.weight.data[:], final.bias.data[:] = 0, 1 / 32  # So each logit is its row's mean.
    model.lm_head.weight.data[:] = -9
    model.lm_head.weight.data[ids] = 0
    model.save_pretrained(path)
    tokenizer.save_pretrained(path)
    return path


def test_the_commands_take_conversations_and_prompts_from_files(folder, tmp_path, capsys):
    (tmp_path / "talk.json").write_text(
        json.dumps({"messages": [{"role": "System", "content": "hi"}]})
    )
    (tmp_path / "asks.txt").write_text("one\n\ntwo\n")
    flags = [f"--hf_model={folder}", f"--messages={tmp_path}/talk.json", "--prompt=say {}?"]
    flags += [f"--prompts={tmp_path}/asks.txt", "--top_k=3", "--dtype=bfloat16"]
    assert main(["extract", *flags, "--coverage=0.99", f"--out_dir={tmp_path}/run"]) == 0
    result = load_result(tmp_path / "run")
    assert result.regex == "[0-9]*" and result.summary() in capsys.readouterr().out
    assert [x.prompt for x in result.answers.by_prompt] == ["say one?", "say two?"]
    flags += ["--intended=7|34", f"--out_dir={tmp_path}/audit", "--min_conformance=0.5"]
    assert main(["audit", *flags]) == 1
    found = load_result(tmp_path / "audit")
    assert found.conformance == pytest.approx(2 / 9) and len(found.by_prompt) == 2


def test_a_stored_result_opens():
    result = load_result(Path(__file__).parents[1] / "stored/answers_v1")
    assert result.regex == "[0-9]+" and result.answers.outside[0].text == "no"


@pytest.mark.parametrize(
    "text", ['[{"role": "user", "content": "é"}]', '{"role": "user", "content": "é"}\r\n\r\n']
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_messages_are_read_however_they_were_saved(tmp_path, text, encoding):
    (tmp_path / "talk").write_text(text, encoding)
    assert hf_flags.read_messages(str(tmp_path / "talk")) == [{"role": "user", "content": "é"}]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "give a prompt or messages"),
        ({"prompt": "a", "system": "b"}, "needs chat"),
        ({"messages": [{"role": "user"}]}, "list of turns"),
        (
            {"messages": [{"role": "human", "content": "hi"}]},
            "drops the turn whose role is 'human'",
        ),
        ({"prompt": "a", "temperature": -1}, "temperature"),
        ({"prompt": "a", "top_p": 1.5}, "top_p"),
        ({"prompt": "a", "dtype": "int3"}, "unknown dtype"),
        ({"prompt": "a", "device": "cuda:99"}, "cannot use the device"),
    ],
)
def test_bad_arguments(folder, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        from_hf(folder, **arguments)


def test_what_cannot_work_is_refused_before_the_weights_are_read(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(pretrained, "_fetch", lambda *_: pytest.fail("the weights were read"))
    with pytest.raises(ValueError, match="no chat template, so it is a base model"):
        from_hf(folder, byte_tokenizer(), prompt="a", chat=True)
    config = json.loads((folder / "config.json").read_text()) | {"n_embd": 2**19}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(ValueError, match=r"too big for memory: its weights take [\d,.]+ GB"):
        from_hf(tmp_path, prompt="a")
