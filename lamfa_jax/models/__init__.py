"""Networks as pure functions, their training and their checkpoints."""
