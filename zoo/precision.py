"""The precision of matrix products outside the training step."""

import contextlib
from collections.abc import Iterator

import jax


@contextlib.contextmanager
def use_full_precision() -> Iterator[None]:
    """Trace matrix products in full float32, as a context manager or as a decorator.

    By default, JAX rounds their operands to TensorFloat-32 on GPUs and to bfloat16 on TPUs.
    That would make scores, ranks and predictions depend on the device.

    Returns:
        A context manager. It also applies inside a function that `jax.jit` is tracing.
    """
    with jax.default_matmul_precision("highest"):
        yield
