"""What `from_hf` returns."""

import dataclasses

from lamfa_jax.teachers.language_model import LanguageModel
from lamfa_jax.teachers.vocabulary import Framing


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class TextModel(LanguageModel):
    """A `CharacterModel` as an `apply_fn`. It pays for each distinct prefix just once."""

    max_len: int  # Stands in for an omitted one.
    stop: str
    framing: Framing  # In the ids of the model behind it, for the record.
    seconds: float = 0.0  # Spent on choosing the alphabet.

    @property
    def text(self) -> "TextModel":
        return self
