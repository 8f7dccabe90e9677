"""The benchmark of docs/classifiers.md, on networks that other people trained."""
