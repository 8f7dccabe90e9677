"""The extraction methods, and the evidence for a result."""
