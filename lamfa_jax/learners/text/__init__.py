"""The format of a language model's answers, and how often they keep to a rule."""
