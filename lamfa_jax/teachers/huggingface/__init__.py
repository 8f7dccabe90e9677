"""The adapter for Hugging Face causal language models, which are read as models of characters.

`pretrained` loads a model, `token_reader` asks it about tokens, `token_bytes` spells those,
`byte_model` sums over the spellings of a text, `characters` ends words at the stop string, and
`alphabet` chooses the characters to follow. `adapter` joins them.
"""

from lamfa_jax.teachers.huggingface.adapter import from_hf

__all__ = ["from_hf"]
