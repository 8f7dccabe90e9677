"""The paper's methods, "lamfa" and "kmeans"."""
