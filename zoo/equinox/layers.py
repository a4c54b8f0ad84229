"""The small parts that the graph layers are built from."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax.nn.initializers import glorot_uniform
from jaxtyping import Array, Float, PRNGKeyArray

from zoo import ops
from zoo.ops.sharding import match_varying_axes, replicate


class Linear(eqx.Module):
    """x W + b with Glorot's initialisation, on a whole matrix of dense or sparse rows."""

    kernel: Float[Array, "in out"]
    bias: Float[Array, " out"] | None

    def __init__(
        self, in_features: int, features: int, use_bias: bool = True, *, key: PRNGKeyArray
    ) -> None:
        self.kernel = glorot_uniform()(key, (in_features, features), jnp.float32)
        self.bias = new_bias(features, use_bias)

    @property
    def features(self) -> int:
        return self.kernel.shape[-1]

    def __call__(self, x: ops.Nodes) -> Float[Array, "node out"]:
        return add_bias(ops.project(x, self.kernel), self.bias)


class MaskedBatchNorm(eqx.Module):
    """Batch norm over the nodes that are not padding. `eqx.nn.BatchNorm` takes no mask."""

    scale: Float[Array, " feature"]
    bias: Float[Array, " feature"]
    mean: eqx.nn.StateIndex
    var: eqx.nn.StateIndex
    inference: bool

    def __init__(self, features: int) -> None:
        self.scale, self.bias = jnp.ones(features, jnp.float32), jnp.zeros(features, jnp.float32)
        self.mean, self.var = eqx.nn.StateIndex(self.bias), eqx.nn.StateIndex(self.scale)
        self.inference = False

    def __call__(
        self,
        x: Float[Array, "node feature"],
        context: ops.Context | None,
        state: eqx.nn.State | None,
    ) -> tuple[Float[Array, "node feature"], eqx.nn.State | None]:
        if self.inference:
            if state is None:
                raise ValueError(
                    "In inference mode batch norm needs its statistics: pass `state=`."
                )
            moments = state.get(self.mean), state.get(self.var)
            return ops.standardise(x, *moments, self.scale, self.bias), state
        y, mean, var = ops.batch_norm(x, self.scale, self.bias, context)
        return y, self._update_statistics(state, mean, var)

    def _update_statistics(self, state: Any, mean: Array, var: Array) -> eqx.nn.State | None:
        if state is None:
            return None
        # `State.set` requires the old value's type, sharding included.
        state = match_varying_axes(replicate(state), mean, var)
        for running, new in ((self.mean, mean), (self.var, var)):
            state = state.set(running, ops.running_average(state.get(running), new))
        return state


class LayerNorm(eqx.Module):
    """Layer norm on a whole matrix of rows."""

    scale: Float[Array, " feature"]
    bias: Float[Array, " feature"]

    def __init__(self, features: int) -> None:
        self.scale, self.bias = jnp.ones(features, jnp.float32), jnp.zeros(features, jnp.float32)

    def __call__(self, x: Float[Array, "node feature"]) -> Float[Array, "node feature"]:
        return ops.layer_norm(x, self.scale, self.bias)


def new_bias(features: int, use_bias: bool) -> Float[Array, " feature"] | None:
    return jnp.zeros(features, jnp.float32) if use_bias else None


def add_bias(x: Float[Array, "node feature"], bias: Array | None) -> Float[Array, "node feature"]:
    return x if bias is None else x + bias[None]


def training_key(inference: bool, key: PRNGKeyArray | None, needed: bool) -> PRNGKeyArray | None:
    """None in inference mode, and otherwise `key`."""
    if not inference and key is None and needed:
        raise ValueError("Training needs `key=`. To evaluate, use `eqx.nn.inference_mode(model)`.")
    return None if inference else key


def with_state(result: Any, state: eqx.nn.State | None) -> Any:
    """A stateful module returns its state only if it was given one."""
    return result if state is None else (result, state)


def threaded(
    layer: Any, /, *args: Any, state: eqx.nn.State | None, **options: Any
) -> tuple[Any, Any]:
    """The result of any layer and the state after it, whether or not it uses one."""
    if state is not None and isinstance(layer, eqx.nn.StatefulLayer):
        return layer(*args, state=state, **options)
    return layer(*args, **options), state
