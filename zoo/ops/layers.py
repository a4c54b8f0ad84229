"""Activations, and ways to combine the outputs of several layers."""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Float

from zoo.ops.primitive import concatenate
from zoo.ops.shapes import check_shapes
from zoo.ops.sharding import match_varying_axes, replicate
from zoo.ops.validation import validate_operands


@jax.custom_jvp
def _elu(x: jax.Array) -> jax.Array:
    """`jax.nn.elu` to within rounding, without its `expm1`, which is three times slower on CPU."""
    return jnp.where(x > 0, x, jnp.exp(jnp.minimum(x, 0)) - 1)


_elu.defjvps(lambda tangent, y, x: jnp.where(y > 0, tangent, tangent * (y + 1)))


def gelu(x: jax.Array) -> jax.Array:
    """The exact one. `jax.nn.gelu` takes it through `erfc`, which is slower on CPU."""
    return x * (1 + jax.lax.erf(x * 0.5**0.5)) / 2


ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "relu": jax.nn.relu,
    "elu": _elu,
    "tanh": jnp.tanh,
    "none": lambda x: x,
}

# Layers' outputs in order, each of shape (node, feature) or, from a scan, (layer, node, feature).
States = Sequence[jax.Array]


@validate_operands
def widen(x: Float[jax.Array, "node feature"], width: int, dtype: jnp.dtype) -> jax.Array:
    """x with zeros appended to each row."""
    if x.shape[1] > width:
        raise ValueError(f"The layer is {width} wide, so it cannot take {x.shape[1]} features")
    return jnp.pad(x.astype(jnp.result_type(x, dtype)), ((0, 0), (0, width - x.shape[1])))


def _check_states(states: States, *, same_width: bool) -> States:
    if not len(states):
        raise ValueError("states must have at least one array")
    patterns = {}
    for index, state in enumerate(states):
        layer_axis = f"layer{index} " if state.ndim > 2 else ""
        feature_axis = "feature" if same_width else f"feature{index}"
        patterns[f"states[{index}]"] = (state, f"{layer_axis}node {feature_axis}")
    check_shapes(patterns)
    return replicate(states)


def stack_layers(states: States) -> Float[jax.Array, "layer node feature"]:
    states = _check_states(states, same_width=True)
    return jnp.concatenate([h if h.ndim == 3 else h[None] for h in states])


def concatenate_layers(states: States) -> Float[jax.Array, "node layer*feature"]:
    states = _check_states(states, same_width=False)
    parts = [jax.lax.collapse(h.swapaxes(0, 1), 1) if h.ndim == 3 else h for h in states]
    return concatenate(parts, 1)


def max_of_layers(states: States) -> Float[jax.Array, "node feature"]:
    def greater(best: jax.Array, h: jax.Array) -> jax.Array:
        if h.ndim == 2:
            return jnp.where((best >= h) | jnp.isnan(best), best, h)
        # A scan, since XLA's reductions along a leading axis are ten times slower on CPU.
        return jax.lax.scan(lambda best, h: (greater(best, h), None), best, h)[0]

    states = _check_states(states, same_width=True)
    lowest = jnp.full(states[0].shape[-2:], -jnp.inf, states[0].dtype)
    return functools.reduce(greater, states, match_varying_axes(lowest, states))
