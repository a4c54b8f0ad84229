"""XLA's options for the harness's programs on a GPU."""

from collections.abc import Callable
from typing import Any

import jax

from zoo.ops.gpu_environment import GPU_OPTIONS


def jit_reproducibly(function: Callable, **options: Any) -> Any:
    """Like `jax.jit`, with the same bits from every compilation on one GPU.

    Args:
        function: What to compile. The result must not be called inside another `jax.jit`.
        **options: Keywords of `jax.jit`.

    Returns:
        The jitted function.
    """
    # A CPU ignores them, so its tests cover the restriction on nesting too.
    compiler_options = None if jax.default_backend() == "tpu" else GPU_OPTIONS
    return jax.jit(function, compiler_options=compiler_options, **options)
