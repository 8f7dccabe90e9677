"""The bytes that each token of a Hugging Face tokenizer adds to a text."""

import json
import re
from typing import Any

_FALLBACK = re.compile(r"<0x([0-9A-Fa-f]{2})>")  # SentencePiece's name for a single byte.


def token_bytes(tokenizer: Any, size: int) -> list[bytes]:
    """For each of `size` ids. Empty for a special token, and for an id that has no token."""
    ids = range(min(size, len(tokenizer)))
    names = tokenizer.convert_ids_to_tokens(list(ids))
    added = tokenizer.added_tokens_decoder
    special = {*tokenizer.all_special_ids, *(i for i, token in added.items() if token.special)}
    spelled = _byte_level(names) if _is_byte_level(tokenizer) else _in_context(tokenizer, names)
    for token in added.keys() & ids:
        spelled[token] = added[token].content.encode()
    return [b"" if i in special or i not in ids else spelled[i] for i in range(size)]


def drops_first_space(tokenizer: Any, spelled: list[bytes]) -> bool:
    """Whether the space before a text's first token is no part of it, as in SentencePiece."""
    tokens = (i for i, text in enumerate(spelled) if text[:1] == b" " and text[1:].isalnum())
    token = next(tokens, None)
    return token is not None and not _decode(tokenizer, [token]).startswith(" ")


def _is_byte_level(tokenizer: Any) -> bool:
    backend = getattr(tokenizer, "backend_tokenizer", None)
    if backend is None:
        return hasattr(tokenizer, "byte_decoder")
    decoder = json.loads(backend.to_str())["decoder"] or {}
    return any(part.get("type") == "ByteLevel" for part in decoder.get("decoders", [decoder]))


def _byte_level(names: list[str | None]) -> list[bytes]:
    """GPT-2's scheme: a visible Latin-1 byte names itself, and the others count up from U+0100."""
    visible = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    hidden = sorted(set(range(256)) - set(visible))
    byte = {chr(b): b for b in visible} | {chr(256 + i): b for i, b in enumerate(hidden)}
    return [
        bytes(map(byte.__getitem__, name)) if name and byte.keys() >= set(name) else b""
        for name in names
    ]


def _in_context(tokenizer: Any, names: list[str | None]) -> list[bytes]:
    """Decodes each token after another, since alone it would lose its leading space."""
    special = set(tokenizer.all_special_ids)
    plain = (i for i, name in enumerate(names) if name and name.isalnum() and i not in special)
    anchor = next(plain, 0)
    start = _decode(tokenizer, [anchor])

    def spell(token: int, name: str) -> bytes:
        if match := _FALLBACK.fullmatch(name):
            return bytes.fromhex(match[1])
        return _decode(tokenizer, [anchor, token]).removeprefix(start).encode()

    return [spell(token, name) if name else b"" for token, name in enumerate(names)]


def _decode(tokenizer: Any, tokens: list[int]) -> str:
    return tokenizer.decode(tokens, clean_up_tokenization_spaces=False)
