"""What the model is asked: plain texts or conversations, their tokens, and the examples in them."""

import dataclasses
import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any

from lamfa_jax.teachers.outputs import headline

Conversation = list[dict[str, Any]]
Prompt = str | Conversation

MAX_PROMPTS = 1_000
_PROBE = "@@@"
_CHOICES = re.compile(r"\b\w+(?:, \w+){0,30},? or \w+|\b\w+(?: ?[/|] ?\w+){1,30}")


@dataclasses.dataclass(frozen=True)
class Examples:
    """The answers that a prompt shows, and the words that may be labels.

    Those are the words of the instructions and the answers, less those copied from a question.
    """

    answers: tuple[str, ...] = ()
    words: frozenset[str] | None = None
    choices: frozenset[frozenset[str]] = frozenset()  # Words that it offers, as in "a, b or c".

    def with_choices(self, shares: Mapping[str, float]) -> "Examples":
        """If most answers are among some choices, the likeliest spelling of each is an example."""
        answers, words = dict.fromkeys(self.answers), self.words
        single = [x for x in sorted(shares, key=shares.__getitem__) if len(_words(x)) == 1]
        for choice in sorted(self.choices, key=sorted):
            chosen = [text for text in single if _words(text) <= choice]
            if sum(map(shares.__getitem__, chosen)) > 0.5:
                answers |= dict.fromkeys({min(_words(text)): text for text in chosen}.values())
                words = words and words | choice
        return Examples(tuple(answers), words)


def gather(prompt: Any, messages: Any, system: str | None, *, chat: bool) -> list[Prompt]:
    """Each prompt, or each conversation with each prompt as its last turn. Raises ValueError."""
    texts = [] if prompt is None else [prompt] if isinstance(prompt, str) else prompt
    if not isinstance(texts, Sequence) or not all(isinstance(text, str) for text in texts):
        raise ValueError(f"prompt must be a string or a list of strings, not {prompt!r:.60}")
    found: list[Prompt] = list(texts)
    if chat or messages is not None:
        opening = [] if system is None else [{"role": "system", "content": system}]
        talks = _conversations(messages) if messages is not None else [[]] * bool(texts)
        if opening and any(turn["role"] == "system" for talk in talks for turn in talk):
            raise ValueError("the messages have a system turn already, so leave out system")
        if len(talks) * len(texts) > MAX_PROMPTS:
            raise ValueError(f"each prompt with each conversation makes over {MAX_PROMPTS:,}")
        endings = [[{"role": "user", "content": text}] for text in texts] or [[]]
        found = [[*opening, *talk, *ending] for talk in talks for ending in endings]
    elif system is not None:
        raise ValueError("system is a turn of a chat, so it needs chat")
    if not 1 <= len(found) <= MAX_PROMPTS:
        raise ValueError(
            f"give a prompt or messages: from 1 to {MAX_PROMPTS:,}, not {len(found):,}"
        )
    for one in found:
        for text in [one] if isinstance(one, str) else (turn["content"] for turn in one):
            check_text("prompt", text)
    return found


def check_text(name: str, text: Any) -> None:
    if not isinstance(text, str):
        raise ValueError(f"{name} must be a string, not {text!r:.60}")
    if text.encode(errors="ignore").decode() != text:
        raise ValueError(f"{name} is not valid Unicode: check the encoding that it came in")


def _conversations(messages: Any) -> list[Conversation]:
    def is_list(value: Any) -> bool:
        return isinstance(value, Sequence) and not isinstance(value, str) and len(value) > 0

    talks = messages if is_list(messages) and all(map(is_list, messages)) else [messages]
    for turn in (turn for talk in talks for turn in (talk if is_list(talk) else [[talk]])):
        if not isinstance(turn, Mapping) or not all(
            isinstance(turn.get(key), str) for key in ("role", "content")
        ):
            raise ValueError(
                'messages must be a list of turns like {"role": "user", "content": "Hi"}, '
                f"or a list of such lists, but it has {turn!r:.80}"
            )
    return [[{**turn, "role": turn["role"].strip().lower()} for turn in talk] for talk in talks]


def title(prompt: Prompt) -> str:
    """What tells it from the others."""
    if isinstance(prompt, str):
        return prompt
    return next((x["content"] for x in reversed(prompt) if x["role"] == "user"), "")


def examples(prompts: Sequence[Prompt], stop: str) -> Examples:
    answers, words, choices = dict[str, None](), set[str](), set[frozenset[str]]()
    for prompt in prompts:
        for text in [prompt] if isinstance(prompt, str) else (turn["content"] for turn in prompt):
            offers = _CHOICES.findall(re.sub("[\"'`*]", "", text))
            choices |= {frozenset(_words(offer) - {"or"}) for offer in offers}
        if isinstance(prompt, str):
            pairs = _plain_pairs(prompt, stop)
            instructions = pairs[0][0].strip().rpartition("\n")[0] if pairs else ""
        else:
            pairs = _turns(prompt, stop)
            instructions = " ".join(x["content"] for x in prompt if x["role"] == "system")
        words |= _words(instructions)
        answers |= dict.fromkeys(answer for _, answer in pairs)
        if len(pairs) > 1:
            words |= set.intersection(*(_words(question) for question, _ in pairs))
        for question, answer in pairs:
            words |= _words(answer) - _words(question)
    return Examples(tuple(answers), frozenset(words) if answers else None, frozenset(choices))


def _plain_pairs(prompt: str, stop: str) -> list[tuple[str, str]]:
    """What follows the start of the last line, where other lines have it, with the text before."""
    lead, end = re.escape(prompt.rpartition("\n")[2]), re.escape(stop or "\n")
    parts = re.split(f"(?sm)^{lead}(?!\n)(.+?)(?={end})", prompt)
    return list(zip(parts[::2], parts[1::2], strict=False))


def _turns(talk: Conversation, stop: str) -> list[tuple[str, str]]:
    """The assistant's earlier answers, each with its question, less what the last turn begins."""
    begun = talk[-1]["content"] * (talk[-1]["role"] == "assistant")
    pairs = [
        (question["content"], answer["content"].removeprefix(begun))
        for question, answer in itertools.pairwise(talk[:-1])
        if answer["role"] == "assistant" and answer["content"].startswith(begun)
    ]
    return [(question, text.partition(stop)[0] if stop else text) for question, text in pairs]


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W0-9_]+", text.casefold()))


def require_template(tokenizer: Any) -> None:
    if not tokenizer.chat_template:
        raise ValueError(
            f"{tokenizer.name_or_path or 'the tokenizer'} has no chat template, so it is a base "
            "model: give it a plain prompt, or use an instruction-tuned model"
        )


def chat_tokens(tokenizer: Any, talk: Conversation) -> list[int]:
    """If the last turn is the assistant's, the model goes on with it."""
    goes_on = talk[-1]["role"] == "assistant"
    text = _rendered(
        tokenizer, talk, add_generation_prompt=not goes_on, continue_final_message=goes_on
    )
    for turn in talk:
        if turn["content"].strip() not in text and turn["role"] != "assistant":
            raise ValueError(f"the chat template drops the turn whose role is {turn['role']!r}")
    return tokenizer.encode(text, add_special_tokens=False, verbose=False)


def end_of_turn(tokenizer: Any) -> list[int]:
    """The special token with which the template closes the assistant's turn, if there is one."""
    talk = [{"role": "user", "content": "?"}, {"role": "assistant", "content": _PROBE}]
    closing = _rendered(tokenizer, talk).rpartition(_PROBE)[2].strip()
    first = tokenizer.encode(closing, add_special_tokens=False)[:1]
    return [token for token in first if token in tokenizer.added_tokens_decoder]


def _rendered(tokenizer: Any, talk: Conversation, **how: bool) -> str:
    try:
        return tokenizer.apply_chat_template(talk, tokenize=False, **how)
    except Exception as error:  # A template raises what it likes.
        raise ValueError(f"the chat template refuses the messages: {headline(error)}") from error


def plain_tokens(tokenizer: Any, prompt: str) -> tuple[int | None, list[int]]:
    """The start token, and the ids of the prompt, less those that go after a whole text."""
    tokens = tokenizer.encode(prompt, add_special_tokens=False, verbose=False)
    starts = _start_tokens(tokenizer)
    if tokens[: len(starts)] == starts:  # The prompt spells them out itself.
        starts = []
    if not starts and not tokens:
        starts = [i for i in (tokenizer.bos_token_id, tokenizer.eos_token_id) if i is not None][:1]
        if not starts:
            raise ValueError("the tokenizer has no start token, so the prompt must not be empty")
    return starts[0] if starts else None, [*starts[1:], *tokens]


def _start_tokens(tokenizer: Any) -> list[int]:
    """Those that it puts before a text, which need not be its BOS: XGLM's is `</s>`."""
    special = set(tokenizer.all_special_ids)
    for token in range(len(tokenizer)):
        text = tokenizer.decode([token])
        bare = tokenizer.encode(text, add_special_tokens=False)
        if bare and not special.intersection(bare):
            whole = tokenizer.encode(text)
            return whole[: whole.index(bare[0])]
    return []
