"""The cases and tables of `python -m experiments.benchmark`."""
