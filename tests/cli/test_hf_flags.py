"""The prompt of `lamfa extract` and `lamfa audit`."""

import pytest

from lamfa_jax.cli.hf_flags import read_prompt, unescaped


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ["é\\n\n\n字 \n", "é\\n\r\n\r\n字 ", "é\\n\n\n字 \n \n\n"])
def test_a_prompt_file_is_read_as_lines(tmp_path, encoding, text):
    (tmp_path / "prompt").write_bytes(text.encode(encoding))
    assert read_prompt(str(tmp_path / "prompt")) == "é\\n\n\n字 \n"


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "is empty"), (b"a\n\xe9\n", "line 2.*as UTF-8$"), (b"a\n" * 50_001, "limit")],
    ids=["empty", "latin-1", "long"],
)
def test_a_bad_prompt_file(tmp_path, content, message):
    (tmp_path / "prompt").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read_prompt(str(tmp_path / "prompt"))


def test_escapes():
    assert unescaped(r"a\nb\\n\t\d é") == "a\nb\\n\t\\d é"
