"""How far an extracted automaton can be trusted, whichever method found it."""
