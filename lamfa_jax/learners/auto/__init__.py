"""The default method. `loop.py` holds all of it in outline."""
