"""The format of some strings, as a short regex with familiar classes, and the strings outside it.

`descriptions` prices patterns, `fields` describes one field, `search` cuts strings into fields,
`json_values` does so for JSON, and `learning` decides which strings to leave out.
"""

from lamfa_jax.learners.formats.learning import (
    FAMILIAR_SYMBOLS,
    Format,
    answer_formats,
    learn_format,
    noisy_format,
)

__all__ = ["FAMILIAR_SYMBOLS", "Format", "answer_formats", "learn_format", "noisy_format"]
