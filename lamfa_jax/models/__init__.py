"""Our own networks, and one trainer with two losses: on the next token, and on a word's label."""
