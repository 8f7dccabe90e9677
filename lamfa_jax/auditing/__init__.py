"""A model against the rule that it was meant to learn."""
