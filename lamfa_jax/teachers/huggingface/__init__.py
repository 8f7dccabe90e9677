"""The adapter for Hugging Face causal language models.

`pretrained` loads a model, `prompts` says what it is asked, `token_reader` asks it about tokens,
`decoding` turns its logits into probabilities, and `token_bytes` spells the tokens. `adapter` joins
them in a `writer`. To view that as a model of characters, `byte_model` sums over the spellings of
a text, `characters` ends words at the stop string, and `alphabet` chooses the characters to follow.
"""

from lamfa_jax.teachers.huggingface.adapter import from_hf

__all__ = ["from_hf"]
