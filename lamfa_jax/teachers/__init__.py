"""The narrow, batched view that extraction has of any model.

To add a model adapter, write a file here like `flax_nnx.py` (jittable) or `pytorch.py` (not):
one function `from_x(...)` that returns `(params, LanguageModel)`. Then export it from
`lamfa_jax/__init__.py`. Nothing else needs to know of it.

    flax_nnx, pytorch, huggingface/, known   the adapters
    language_model, vocabulary               what an adapter returns, and what its tokens mean
    inspection                               `make_teacher`: tries a model out, and wraps it
    teacher, sampling                        what learners ask: words in, probabilities out
    batching, runners, placement, tracing    how that becomes calls of the model, on its devices
"""
