"""Mixed precision: a model computes in one type, while its weights and its loss keep theirs."""

import dataclasses
import re
from typing import Any

import jax
import jax.numpy as jnp
from jraph import GraphsTuple

from zoo.ops import Context, Selected
from zoo.twins import Twin

_FIRST_TF32_CAPABILITY = 8  # Ampere


def computing_in(dtype: Any, twin: Twin) -> Twin:
    """Degrees, edge weights and running statistics stay as they are."""

    def apply(
        params: Any, state: Any, graph: GraphsTuple, context: Context | None = None, **more: Any
    ) -> Any:
        params, graph = _floats_as(dtype, (params, graph))
        context = context and context._replace(positions=_floats_as(dtype, context.positions))
        output, state = twin.apply(params, state, graph, context, **more)
        return _floats_as(jnp.promote_types(dtype, jnp.float32), output), state

    return twin._replace(apply=apply)


def get_training_precision(setting: str, device: Any = None) -> str:
    """Name the format in which a training step multiplies matrices.

    Args:
        setting: The recipe's `precision`, "f32" or "bf16".
        device: The JAX device that trains. Defaults to the first local one.

    Returns:
        "float32", "tensorfloat32", "bfloat16" or "bfloat16_3x"; the dot algorithm, if
        `jax_default_matmul_precision` names one; or "unknown" for other vendors' accelerators.
    """
    if setting == "bf16":
        return "bfloat16"
    device = device or jax.local_devices()[0]
    requested = jax.default_matmul_precision.value or "default"
    if requested in jax.lax.DotAlgorithmPreset.__members__:
        return requested
    level = jax.lax.Precision(requested)  # "bfloat16" is an alias of DEFAULT, not a format
    if level == jax.lax.Precision.HIGHEST or device.platform == "cpu":
        return "float32"
    if device.platform == "tpu":
        return "bfloat16_3x" if level == jax.lax.Precision.HIGH else "bfloat16"
    capability = re.fullmatch(r"(\d+)\.\d+", getattr(device, "compute_capability", ""))
    if not capability:
        return "unknown"
    return "tensorfloat32" if int(capability[1]) >= _FIRST_TF32_CAPABILITY else "float32"


def _floats_as(dtype: Any, tree: Any) -> Any:
    def cast(x: Any) -> Any:
        if isinstance(x, Selected):  # whose table is cast only in the rows that are read
            return dataclasses.replace(x, dtype=jnp.dtype(dtype))
        is_float = hasattr(x, "dtype") and jnp.issubdtype(x.dtype, jnp.floating)
        return x.astype(dtype) if is_float else x

    return jax.tree.map(cast, tree, is_leaf=lambda x: isinstance(x, Selected))
