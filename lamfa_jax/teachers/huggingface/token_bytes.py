"""The bytes that each token adds to a text, as the tokenizer's own `decode` has it."""

import re
from typing import Any, NamedTuple

import numpy as np

_FALLBACK = re.compile(r"<0x([0-9A-Fa-f]{2})>")  # SentencePiece's name for a single byte.
# GPT-2's names: a visible Latin-1 byte names itself, and the others count up from U+0100.
_VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_HIDDEN = sorted(set(range(256)) - set(_VISIBLE))
_BYTES = {chr(b): b for b in _VISIBLE} | {chr(256 + i): b for i, b in enumerate(_HIDDEN)}


class Spelling(NamedTuple):
    """The space between two words always counts as the start of the second one's token.

    Where tokens mark a word's end (`ab</w>`) or its going on (`ab@@`), every token therefore
    starts with a space, which is skipped after a token that does not end its word.
    """

    texts: list[bytes]  # Empty for a special token, and for an id that has no token.
    skips: np.ndarray  # [V] how many bytes of the next token each one skips.
    drops_first_space: bool  # Whether a text's first token loses it too, as in SentencePiece.


def token_bytes(tokenizer: Any, size: int) -> Spelling:
    """For each of `size` ids. A token is decoded between two others, which shows its spaces."""
    names = tokenizer.convert_ids_to_tokens(list(range(min(size, len(tokenizer)))))
    added = tokenizer.added_tokens_decoder
    special = {*tokenizer.all_special_ids, *(i for i, token in added.items() if token.special)}
    ids = [i for i, name in enumerate(names) if name and i not in special]

    def decode(*tokens: int) -> str:
        return tokenizer.decode(list(tokens), clean_up_tokenization_spaces=False)

    plain = (i for i in ids if i not in added and decode(i).isalnum() and decode(i).isascii())
    anchor = next(plain, ids[0])
    edge = decode(anchor)
    between = {i: decode(anchor, i, anchor).removeprefix(edge).removesuffix(edge) for i in ids}
    # The anchor may bring a space of its own, which then shows on one side of every token.
    texts = between.values()
    if between[anchor] == f" {edge} ":
        after = sum(text.endswith(" ") for text in texts) >= sum(t.startswith(" ") for t in texts)
        strip = str.removesuffix if after else str.removeprefix
        between = {i: strip(text, " ") for i, text in between.items()}
    spaced = (i for i, text in between.items() if text[-1:] == " " and text[:-1].isalnum())
    marks_ends = (last := next(spaced, None)) is not None and decode(anchor, last)[-1:] != " "

    spelled, skips = [b""] * size, np.zeros(size, int)
    for token, text in between.items():
        if marks_ends:
            text, skips[token] = " " + text.removesuffix(" "), not text.endswith(" ")
        spelled[token] = _partial(names[token], text) if "\ufffd" in text else text.encode()
    words = (i for i, text in enumerate(spelled) if text[:1] == b" " and text[1:].isalnum())
    drops = (first := next(words, None)) is not None and not decode(first).startswith(" ")
    return Spelling(spelled, skips, drops)


def _partial(name: str, text: str) -> bytes:
    """A token that holds part of a character decodes to U+FFFD, so its name must tell."""
    if match := _FALLBACK.fullmatch(name):
        return bytes.fromhex(match[1])
    return bytes(map(_BYTES.__getitem__, name)) if _BYTES.keys() >= set(name) else text.encode()
