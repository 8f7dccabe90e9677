"""The token ids of our networks."""

END = 0
START = 1
FIRST_SYMBOL = 2
