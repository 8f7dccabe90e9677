"""Built-in languages, and data sets drawn from them."""
