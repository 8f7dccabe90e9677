"""Extraction's jitted code: the sampler, k-means and count tensors."""
