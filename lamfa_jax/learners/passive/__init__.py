"""Passive learning: from sequences that cannot be asked about, with no network and no JAX."""
