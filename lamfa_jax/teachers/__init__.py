"""The narrow, batched view that extraction has of any model."""
