"""Finite automata, regexes and their file formats. Plain Python and NumPy."""
