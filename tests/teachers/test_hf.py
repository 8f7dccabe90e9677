"""Hugging Face models, built here, against sums over token sequences and plain sampling."""

import inspect
import json
import random
import re
import shutil
import time
from pathlib import Path

import numpy as np
import pytest

from lamfa_jax import audit, extract_dfa, load_result
from lamfa_jax.cli.main import main
from lamfa_jax.kernels.sampler import sample_tree
from lamfa_jax.teachers.huggingface import byte_model, from_hf
from lamfa_jax.teachers.huggingface.token_bytes import token_bytes
from tests.teachers.teaching import teacher_of

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
tokenizers = pytest.importorskip("tokenizers")

from lamfa_jax.teachers.huggingface import token_reader  # noqa: E402

END = "<end>"
# In GPT-2's spelling, Ġ is a space, Ċ a line break, and Ã© the two bytes of é.
BYTE_TOKENS = [END, "a", "b", "Ġ", "Ċ", "Ã", "©", "ab", "Ġa", "Ã©", "bĊ", "bĊa", "aÃ", "ĊĊ"]
BYTE_MERGES = [("Ġ", "a"), ("a", "b"), ("Ã", "©")]
PIECES = [END, "a", "b", "▁", "▁a", "ab", "<0x0A>", "<0xC3>", "<0xA9>", "<0x61>"]
FORMAT = "[0-9]{2}:[0-9]{2}"


def wrapped(backend):
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=END)


def numbered(tokens):
    return {token: index for index, token in enumerate(tokens)}


def byte_tokenizer(tokens=BYTE_TOKENS, merges=BYTE_MERGES):
    backend = tokenizers.Tokenizer(tokenizers.models.BPE(numbered(tokens), merges))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    return wrapped(backend)


def piece_tokenizer():
    model = tokenizers.models.BPE(numbered(PIECES), [("▁", "a")], byte_fallback=True)
    backend, d = tokenizers.Tokenizer(model), tokenizers.decoders
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    backend.decoder = d.Sequence([d.Replace("▁", " "), d.ByteFallback(), d.Fuse(), d.Strip(" ", 1)])
    return wrapped(backend)


def tiny(size, kind="gpt2", **more):
    torch.manual_seed(0)
    shape = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    ids = {"vocab_size": size, "bos_token_id": 0, "eos_token_id": 0}
    config = transformers.AutoConfig.for_model(
        kind, **{"initializer_range": 0.2} | shape | ids | more
    )
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def next_probs(model, tokens):
    with torch.no_grad():
        return model(torch.tensor([tokens])).logits[0, -1].float().softmax(-1).numpy()


def word_prob(params, model, word):
    ids = [model.symbols.index(character) for character in word]
    logits = model(params, np.array([[model.bos_id, *ids]]))[0]
    return np.exp(logits[np.arange(len(ids) + 1), [*ids, model.eos_id]].sum())


def summed(model, tokenizer, tokens, prompt, word, stop, room):
    """The probability of all token sequences that write `word` and then end it."""
    total = 0.0
    before = tokenizer.decode(tokens, skip_special_tokens=True)
    for token, prob in enumerate(next_probs(model, tokens)):
        text = tokenizer.decode([*tokens, token], skip_special_tokens=True)
        if token == 0:
            total += prob * (text == prompt + word)
        elif stop and text.startswith(prompt + word + stop):
            total += prob * (text.find(stop, len(prompt)) == len(prompt + word))
        elif not text.startswith(prompt) and len(before) < len(prompt):
            continue
        elif room and (prompt + word + stop).startswith(text.rstrip("�")):
            total += prob * summed(model, tokenizer, [*tokens, token], prompt, word, stop, room - 1)
    return total


@pytest.mark.parametrize(
    ("make_tokenizer", "prompt", "stop", "words"),
    [
        (byte_tokenizer, "ab\n", "\n", ["", "ab", "b a", "aé"]),
        (byte_tokenizer, "b ", "\n", ["", "a", "ab"]),  # " " begins " a".
        (byte_tokenizer, "ba", "\n", ["b", "é"]),  # "a" begins "ab", and a token with half an é.
        (byte_tokenizer, "a\n", "\n\n", ["b", "a\nb", "\na"]),
        (byte_tokenizer, "a\n", "aba", ["", "a", "b"]),
        (byte_tokenizer, "", "", ["", "a\n"]),
        (piece_tokenizer, "b\n", "\n", ["a", " a", "ab"]),
        (piece_tokenizer, "", "\n", ["a", " a", "b"]),
    ],
)
def test_a_word_sums_over_its_tokenisations(make_tokenizer, prompt, stop, words):
    tokenizer = make_tokenizer()
    # So even a model leaves no spelling too rare to follow, and so short a context no long word.
    model = tiny(len(tokenizer), initializer_range=0.05, n_positions=8)
    adapted = from_hf(model, tokenizer, prompt=prompt, stop=stop)
    lead, given = tokenizer.encode(prompt) or [0], 1.0
    if prompt and not prompt.endswith("\n"):
        last = tokenizer.convert_ids_to_tokens(lead.pop())
        given = next_probs(model, lead) @ [token.startswith(last) for token in BYTE_TOKENS]
    for word in words:
        room = len((word + stop).encode()) + 1
        expected = summed(model, tokenizer, lead, prompt, word, stop, room) / given
        assert expected > 0
        assert word_prob(*adapted, word) == pytest.approx(expected, rel=2e-3), word


def test_single_bytes_make_a_character():
    tokenizer = piece_tokenizer()
    model = tiny(len(tokenizer))
    lead, ids = tokenizer.encode("b\n"), tokenizer.convert_tokens_to_ids(["<0xC3>", "<0xA9>"])
    steps = [next_probs(model, lead + ids[:n]) for n in range(3)]
    expected = steps[0][ids[0]] * steps[1][ids[1]] * steps[2][[0, PIECES.index("<0x0A>")]].sum()
    adapted = from_hf(model, tokenizer, prompt="b\n")
    assert word_prob(*adapted, "é") == pytest.approx(expected, rel=1e-3)


def read(reader, rows):
    for batch, logits in reader.logits(rows):
        yield from zip(batch, logits.softmax(-1).numpy(), strict=True)


LLAMA = {"intermediate_size": 16, "num_key_value_heads": 1}


@pytest.mark.parametrize(
    ("kind", "more", "dtype", "as_tree"),
    [
        ("gpt2", {}, "float32", True),
        ("gpt2", {}, "bfloat16", True),
        ("llama", LLAMA, "float32", True),
        ("mistral", LLAMA | {"sliding_window": 8}, "float32", True),
        ("bloom", {}, "float32", False),  # Its positions come from a mask of two axes.
    ],
)
def test_mixed_lengths_in_a_batch_match_one_at_a_time(kind, more, dtype, as_tree):
    model, rng = tiny(9, kind, **more).to(getattr(torch, dtype)), random.Random(0)
    reader = token_reader.TokenReader(model, (3, 1, 4), 99, cache_bytes=4_000)
    assert reader.reads_trees == as_tree
    for _ in range(2):
        rows = {tuple(rng.choices(range(3), k=rng.randint(1, 8))) for _ in range(15)}
        found = dict(read(reader, list(rows)))
        assert found.keys() == rows
        for row in rows:
            expected = next_probs(model, [3, 1, 4, *row])
            np.testing.assert_allclose(found[row], expected, atol=1e-5 if "32" in dtype else 0.03)


def test_trees_are_read_whatever_a_model_calls_its_cache():
    model = tiny(9)
    forward = model.forward
    name = "cache" if "cache" in inspect.signature(forward).parameters else "past_key_values"

    def earlier(ids, past_key_values=None, **more):
        return forward(ids, **more | {name: past_key_values})

    model.forward = earlier
    assert token_reader.TokenReader(model, (3, 1, 4), 60).reads_trees


def test_prose_that_outruns_max_len_gets_advice_about_its_stop():
    tokenizer = byte_tokenizer()
    adapted = from_hf(tiny(len(tokenizer), n_positions=8), tokenizer, prompt="a\n", stop="")
    result = extract_dfa(*adapted, max_len=2, num_samples=100)
    assert result.fit.truncated > 0.5 and result.settings.stop == ""
    assert "give a stop" in result.summary() and "eos_id" not in result.summary()


def test_the_prompt_and_each_token_are_read_once():
    model, read = tiny(9), []
    reader = token_reader.TokenReader(model, (5,) * 40, 99)
    model.transformer.wte.register_forward_hook(lambda _, args, out: read.append(args[0].numel()))
    for level in ([(1,), (2,)], [(1, 1), (1, 2), (2, 1)], [(1, 2, 7)]):
        list(reader.logits(level))
    assert read == [2, 3, 1]


def test_forgetting_changes_no_answer():
    reader = token_reader.TokenReader(tiny(len(BYTE_TOKENS)), (1,), 99)
    spelling = token_bytes(byte_tokenizer(), len(BYTE_TOKENS))
    model = byte_model.ByteModel(
        lambda rows: read(reader, rows), spelling, [0], room=99, max_bytes=0
    )
    model.start([(dict(read(reader, [()]))[()], 0)])
    model.prepare([b"ab a"])
    before = model.next(b"ab a")
    assert model.trim()
    model.prepare([b"ab a"])
    np.testing.assert_allclose(model.next(b"ab a"), before, rtol=1e-4)


LONGROPE = {"rope_type": "longrope", "short_factor": [1.0] * 8, "long_factor": [9.0] * 8}
PHI3 = {"pad_token_id": 0, "original_max_position_embeddings": 9, "max_position_embeddings": 64}
LLAMA4 = {"head_dim": 16, "intermediate_size_mlp": 16, "num_local_experts": 2, "pad_token_id": 0}


@pytest.mark.parametrize(
    ("kind", "more"),
    [
        ("llama4_text", LLAMA | LLAMA4 | {"attention_chunk_size": 9}),
        ("llama4_text", LLAMA | LLAMA4 | {"floor_scale": 9, "no_rope_layers": [0, 1]}),
        ("phi3", LLAMA | PHI3 | {"rope_parameters": LONGROPE}),
        ("mpt", {}),
        ("gpt_neo", {"attention_types": [[["global", "local"], 1]], "window_size": 9}),
    ],
    ids=["chunks", "temperature", "longrope", "alibi", "local"],
)
def test_a_model_that_changes_past_some_length_gives_its_own_answers(kind, more):
    model, rng = tiny(9, kind, **more), random.Random(0)
    reader, level = token_reader.TokenReader(model, (3, 1, 4), 60), [()] * 4
    for _ in range(12):
        level = [(*tokens, rng.randrange(1, 9)) for tokens in level]
        for row, probs in read(reader, list(dict.fromkeys([level[0][:2], *level]))):
            np.testing.assert_allclose(probs, next_probs(model, [3, 1, 4, *row]), atol=1e-4)


def test_the_context_of_mpt_is_known():
    model, tokenizer = tiny(len(BYTE_TOKENS), "mpt", max_seq_len=6), byte_tokenizer()
    assert word_prob(*from_hf(model, tokenizer, prompt="b\n"), "b" * 9) == 0
    with pytest.raises(ValueError, match="context holds 6"):
        from_hf(model, tokenizer, prompt="b" * 6)


def spaced_tokenizer(kind):
    """One whose tokens do not simply hold their spaces."""
    models, d = tokenizers.models, tokenizers.decoders
    if kind == "added":
        tokenizer = piece_tokenizer()
        tokenizer.add_tokens([tokenizers.AddedToken("▁▁", normalized=False)])
        return tokenizer
    if kind == "</w>":
        tokens = [END, "a", "b", "a</w>", "b</w>", "ab</w>"]
        model = models.BPE(numbered(tokens), [("a", "b</w>")], end_of_word_suffix="</w>")
        decoder = d.BPEDecoder("</w>")
    elif kind == "@@":
        model = models.WordLevel(numbered([END, "a@@", "b@@", "a", "b", "ab"]), END)
        decoder = d.Sequence([d.WordPiece("##", False), d.Fuse(), d.Replace("@@ ", "")])
    else:
        model = models.WordPiece(numbered([END, "a", "b", "ab", "##a", "##b"]), unk_token=END)
        decoder = d.WordPiece()
    backend = tokenizers.Tokenizer(model)
    backend.pre_tokenizer, backend.decoder = tokenizers.pre_tokenizers.WhitespaceSplit(), decoder
    return wrapped(backend)


@pytest.mark.parametrize(
    ("kind", "tokens", "text"),
    [
        ("added", ["a", "▁▁", "b"], "a  b"),
        ("</w>", ["ab</w>", "a</w>", "a", "b</w>"], " ab a ab"),
        ("@@", ["ab", "a", "a@@", "b"], " ab a ab"),
        ("##", ["ab", "a", "a", "##b"], " ab a ab"),
    ],
)
def test_tokens_are_spelled_as_the_tokenizer_decodes_them(kind, tokens, text):
    tokenizer = spaced_tokenizer(kind)
    ids = [*tokenizer.encode("b"), *tokenizer.convert_tokens_to_ids(tokens), 0]
    assert tokenizer.decode(ids[:-1]) == "b" + text
    model, start = tiny(len(tokenizer)), len(ids) - len(tokens) - 1

    def recite(_, arguments, keywords, output):
        """At each position the next of `ids` is certain."""
        rows = arguments[0]
        at = keywords.get("position_ids", torch.arange(rows.shape[1]).expand_as(rows)) + 1
        following = torch.tensor(ids)[at.clamp(max=len(ids) - 1)][:, -output.logits.shape[1] :]
        output.logits = 30.0 * torch.nn.functional.one_hot(following, len(tokenizer))

    model.register_forward_hook(recite, with_kwargs=True)
    assert start and word_prob(*from_hf(model, tokenizer, prompt="b", stop=""), text) > 0.999


@pytest.mark.parametrize(
    ("template", "first"), [("<end> $A", [0]), ("<end> $A <end>", [0]), ("$A <end>", [])]
)
def test_the_prompt_starts_with_the_ids_that_the_tokenizer_gives(template, first):
    """XGLM's and BioGPT's start with their end token, though they have a BOS."""
    tokenizer = byte_tokenizer()
    tokenizer.add_special_tokens({"bos_token": "<s>"})
    processor = tokenizers.processors.TemplateProcessing(template, special_tokens=[(END, 0)])
    tokenizer.backend_tokenizer.post_processor = processor
    _, model = from_hf(tiny(len(tokenizer)), tokenizer, prompt="b\n")
    assert list(model.framing.lead) == [*first, 2, 4]


@pytest.mark.parametrize("calls_in_time", [3, 20])
def test_a_model_of_prose_stops_within_one_call_once_time_is_up(monkeypatch, calls_in_time):
    """The clock counts the calls of the model, which seldom stops."""
    model, calls = tiny(len(BYTE_TOKENS)), []
    model.register_forward_hook(lambda *_: calls.append(None))
    model.lm_head.register_forward_hook(lambda _, __, out: out.index_fill(-1, torch.tensor(0), -20))
    monkeypatch.setattr(time, "monotonic", lambda: float(len(calls)))
    adapted = from_hf(model, byte_tokenizer(), prompt="a", stop="", time_limit=15)
    calls.clear()
    characters = adapted[1].characters()
    assert 15 <= len(calls) <= 18  # A batch may come with a check of two calls.
    teacher, rng = teacher_of(characters, max_len=None), np.random.default_rng(0)
    words = rng.integers(2, size=(50, 100))
    for work in (
        lambda expired: sample_tree(rng, teacher, 200, max_nodes=10**6, expired=expired),
        lambda expired: list(teacher.read(words, np.full(50, 100), expired)),
    ):
        calls.clear()
        work(lambda: len(calls) >= calls_in_time)
        assert calls_in_time <= len(calls) <= calls_in_time + 2
    calls.clear()
    result = extract_dfa(*adapted, num_samples=200, time_limit=calls_in_time)
    assert result.stop_reason == "time_limit"
    assert len(calls) <= calls_in_time + 2


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A GPT-2 that writes lines of FORMAT, in tokens that overlap, and one line in 30 of junk."""
    merges = [("1", "0"), ("1", "2"), ("2", "1"), ("0", "5"), ("2", "0"), ("5", "Ċ"), (":", "1")]
    singles = [*"0123456789:ĊĠ", *"abcdefghijklmnopqrstuvwxyz"]
    tokenizer = byte_tokenizer([END, *singles, *map("".join, merges)], merges)
    vocabulary, rng = tokenizer.get_vocab(), random.Random(0)

    def row():
        text = ""
        while len(text) < 26:
            parts = [singles] * 3 if rng.random() < 1 / 30 else ["12", "0123", ":", "012", "05"]
            text += "".join(map(rng.choice, parts)) + "Ċ"
        tokens = []
        while len(tokens) < 13:
            size = 2 if text[:2] in vocabulary and rng.random() < 0.7 else 1
            tokens.append(vocabulary[text[:size]])
            text = text[size:]
        return tokens

    quiet = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}
    model = tiny(len(tokenizer), n_positions=13, initializer_range=0.1, **quiet)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=300)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # More only get in each other's way at this size.
    for _ in range(300):
        batch = torch.tensor([row() for _ in range(32)])
        optimizer.zero_grad()
        model(batch, labels=batch).loss.backward()
        optimizer.step()
        schedule.step()
    torch.set_num_threads(threads)
    path = tmp_path_factory.mktemp("model")
    model.save_pretrained(path)
    tokenizer.save_pretrained(path)
    return path


def test_the_command_finds_the_format_and_reports_its_true_coverage(folder, tmp_path, capsys):
    flags = [f"--hf_model={folder}", r"--prompt=13:00\n", f"--out_dir={tmp_path}"]
    assert main(["extract", *flags, "--num_samples=2000"]) == 0
    result = load_result(tmp_path)
    assert result.regex == FORMAT
    printed = capsys.readouterr().out
    assert result.regex in printed and "outside" in printed
    assert json.loads((tmp_path / "result.json").read_text("utf-8"))["hf"]["prompt"] == "13:00\n"

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    prompt = torch.tensor([tokenizer.encode("13:00\n")] * 2_000)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    rows = model.generate(prompt, do_sample=True, top_k=0, max_new_tokens=6, pad_token_id=0)
    lines = [text.split("\n")[1] for text in tokenizer.batch_decode(rows)]
    covered = np.mean([bool(re.fullmatch(result.regex, line)) for line in lines])
    assert 0.9 < covered < 0.99
    assert result.fit.coverage == pytest.approx(covered, abs=0.02)


def test_a_loaded_model_is_left_in_training_mode(folder):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, resid_pdrop=0.5).train()
    adapted = from_hf(model, prompt="13:00\n2", stop=":")
    assert extract_dfa(*adapted, num_samples=500).regex == "[0-3]"
    assert all(part.training for part in model.modules())


def test_code_in_a_repository_is_never_run(folder, tmp_path):
    copy, proof = Path(shutil.copytree(folder, tmp_path / "model")), tmp_path / "ran"
    (copy / "own.py").write_text(f"open({str(proof)!r}, 'w')")
    classes = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    (copy / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    with pytest.raises(ValueError, match="code from its repository, which is never run"):
        from_hf(copy, prompt="1")
    assert not proof.exists()


def test_pickled_weights_are_never_loaded(folder, tmp_path):
    copy = Path(shutil.copytree(folder, tmp_path / "model"))
    weights = transformers.AutoModelForCausalLM.from_pretrained(folder).state_dict()
    torch.save(weights, copy / "pytorch_model.bin")
    (copy / "model.safetensors").unlink()
    with pytest.raises(ValueError, match="never loaded"):
        from_hf(copy, prompt="1")
    index = {"metadata": {}, "weight_map": dict.fromkeys(weights, "pytorch_model.bin")}
    (copy / "model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(ValueError, match="never loaded"):
        from_hf(copy, prompt="1")
    config = json.loads((copy / "config.json").read_text())
    config["transformers_weights"] = "adapter_model.bin"
    (copy / "config.json").write_text(json.dumps(config))
    (copy / "pytorch_model.bin").rename(copy / "adapter_model.bin")
    with pytest.raises(ValueError, match="never loaded"):
        from_hf(copy, prompt="1")


def test_an_adapter_and_its_base_are_read_from_safetensors_only(folder, tmp_path):
    peft = pytest.importorskip("peft")
    base = Path(shutil.copytree(folder, tmp_path / "base"))
    config = peft.LoraConfig(init_lora_weights=False, fan_in_fan_out=True)
    tuned = peft.get_peft_model(transformers.AutoModelForCausalLM.from_pretrained(base), config)
    for safe in (True, False):
        tuned.save_pretrained(tmp_path / str(safe), safe_serialization=safe)
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    found, merged = (
        word_prob(*from_hf(model, tokenizer, prompt="13:00\n2", stop=":", time_limit=1e-9), "1")
        for model in (tmp_path / "True", tuned.merge_and_unload())
    )
    assert found == pytest.approx(merged, rel=1e-3)
    with pytest.raises(ValueError, match="never loaded"):
        from_hf(tmp_path / "False", tokenizer, prompt="1")
    weights = transformers.AutoModelForCausalLM.from_pretrained(folder).state_dict()
    torch.save(weights, base / "pytorch_model.bin")
    (base / "model.safetensors").unlink()
    with pytest.raises(ValueError, match="never loaded"):
        from_hf(tmp_path / "True", tokenizer, prompt="1")


def test_bad_models_and_arguments(folder):
    model, tokenizer = tiny(len(BYTE_TOKENS)), byte_tokenizer()
    for arguments, message in [
        ((model,), "tokenizer too"),
        ((torch.nn.Linear(1, 1), tokenizer), "not a Linear"),
        ((model.transformer, tokenizer), "no causal language model"),
        ((tiny(2), tokenizer), "the model has 2 ids"),
    ]:
        with pytest.raises(ValueError, match=message):
            from_hf(*arguments, prompt="b")
    with pytest.raises(ValueError, match="prompt must be a string"):
        from_hf(model, tokenizer, prompt=[1, 2])
    model.lm_head.weight.data[0, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        from_hf(model, tokenizer, prompt="b")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--prompt=1", "--hf_model="], "name a model"),
        ([], "give --prompt"),
        (["--prompt=" + "3" * 13], "context holds 13"),
        (["--prompt=\udcff"], "not valid Unicode"),
        (["--prompt=1", "--stop=" + "x" * 33], "the most is 32"),
        (["--prompt=1", "--paper_k=3"], "needs --method"),
        (["--prompt=1", "--max_len=0"], "max_len"),
        (["--prompt_file=absent.txt"], "No such file"),
        (["--prompt=1", "--hf_model=."], "cannot load '.'"),
    ],
)
def test_bad_flags(folder, tmp_path, monkeypatch, capsys, flags, message):
    monkeypatch.chdir(tmp_path)
    assert main(["extract", f"--hf_model={folder}", *flags]) == 2
    assert message in capsys.readouterr().err


def test_the_guide(folder, capsys):
    """The model built here stands in for the download, with a prompt that fits its context."""
    docs = Path(__file__).parents[2] / "docs"
    guide = "".join((docs / x).read_text("utf-8") for x in ("your-model.md", "language-models.md"))
    code = "\n".join(re.findall(r"```python\n(.*?)```", guide, re.DOTALL))
    code = re.sub(r'(?m)^prompt = ".*"', r'prompt = "13:00\\n"', code)
    exec(code.replace('"distilgpt2"', repr(str(folder))), {})
    assert f"regex     {FORMAT}\n" in capsys.readouterr().out


def test_an_audit_sums_over_tokenisations():
    tokenizer = byte_tokenizer()
    model, lead = tiny(len(tokenizer)), tokenizer.encode("a\n")
    found = audit(*from_hf(model, tokenizer, prompt="a\n"), "a|ab", num_samples=20_000)
    expected = sum(summed(model, tokenizer, lead, "a\n", x, "\n", 4) for x in ("a", "ab"))
    assert found.conformance == pytest.approx(expected, rel=1e-3)
    assert found.state_tests is not None
