"""Diagrams of automata."""
