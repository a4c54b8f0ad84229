"""Normalisation of features."""

from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float
from jraph import GraphsTuple

from zoo.ops.adjacency import Context
from zoo.ops.aggregate import check_rows
from zoo.ops.devices import batch_sum, is_divided
from zoo.ops.graphs import mean_of_own_graph
from zoo.ops.primitive import Arrays, accumulator, result_dtype
from zoo.ops.rules import WIDEST_FUSED, fused
from zoo.ops.validation import validate_operands

Row = Float[Array, " feature"]

_MOMENTUM, _EPSILON = 0.9, 1e-5  # as in PyTorch
_PAIR_EPSILON = 1e-6  # as in PairNorm's own code


@validate_operands
def pair_norm(
    graph: GraphsTuple,
    x: Float[Array, "node feature"],
    context: Context | None = None,
    *,
    mode: Literal["pn", "si", "scs"] = "pn",
    scale: float = 1.0,
) -> Float[Array, "node feature"]:
    """PairNorm (Zhao and Akoglu 2020, arXiv:1909.12223), within each graph.

    With cᵢ = xᵢ − mean x, "pn" is s cᵢ / √(mean ‖c‖²), "si" is s cᵢ / ‖cᵢ‖, and "scs" is
    s xᵢ / ‖xᵢ‖ − mean x.
    """
    wide = x.astype(accumulator(x))
    mean = mean_of_own_graph(graph, wide, context)
    if mode == "pn":
        centred = wide - mean
        squares = mean_of_own_graph(graph, (centred * centred).sum(-1, keepdims=True), context)
        return (centred * (scale * jax.lax.rsqrt(squares + _PAIR_EPSILON))).astype(result_dtype(x))
    zeros = jnp.zeros(x.shape[1], wide.dtype)
    rows, shift = wide, zeros
    if mode == "si":  # the kernel takes away one mean for all rows, but not one per graph
        rows, shift = (wide, mean[0]) if mean.shape[0] == 1 else (wide - mean, zeros)
    options = {"centred": False, "share": 1.0, "epsilon": _PAIR_EPSILON}
    rows = _row_norm(rows, shift, zeros + scale, zeros, **options)
    return (rows - mean if mode == "scs" else rows).astype(result_dtype(x))


@validate_operands
def layer_norm(
    x: Float[Array, "node feature"], scale: Row, bias: Row
) -> Float[Array, "node feature"]:
    """Each row less its mean, over its population deviation; then scaled and shifted."""
    operands = (
        jnp.asarray(a, accumulator(x, scale)) for a in (x, jnp.zeros_like(bias), scale, bias)
    )
    y = _row_norm(*operands, centred=True, share=1 / x.shape[1], epsilon=_EPSILON)
    return y.astype(jnp.result_type(x, scale))


@validate_operands
def unit_rows(x: Float[Array, "*row feature"]) -> Float[Array, "*row feature"]:
    """Each row divided by its length. A row of zeros stays, with a finite gradient."""
    wide = x.astype(accumulator(x))
    return (wide * inverse_root((wide * wide).sum(-1, keepdims=True))).astype(result_dtype(x))


@validate_operands
def batch_norm(
    x: Float[Array, "node feature"], scale: Row, bias: Row, context: Context | None = None
) -> tuple[Float[Array, "node feature"], Row, Row]:
    """`standardise` by the mean and population variance of the nodes that are not padding.

    Those two are returned as well, without gradients, for the running averages. They cover every
    part of a batch that is divided among devices.
    """
    mask = context and context.node_mask
    if mask is not None:
        check_rows("context.node_mask", mask, x.shape[0], "nodes")
        mask = jnp.asarray(mask, bool)
    operands = (jnp.asarray(each, accumulator(x, scale)) for each in (x, scale, bias))
    run: Callable = _plain_batch_norm if is_divided() else _batch_norm
    y, mean, var = run(mask, *operands, epsilon=_EPSILON)
    return y.astype(jnp.result_type(x, scale)), mean, var


@validate_operands
def standardise(
    x: Float[Array, "node feature"], mean: Row, var: Row, scale: Row, bias: Row
) -> Float[Array, "node feature"]:
    """(x − mean) / √(var + ε) · scale + bias"""
    y = (x - mean[None]) * (scale * jax.lax.rsqrt(var + _EPSILON))[None] + bias[None]
    return y.astype(jnp.result_type(x, scale))


@validate_operands
def running_average(old: Float[Array, "*shape"], new: Float[Array, "*shape"]) -> Array:
    return (_MOMENTUM * old + (1 - _MOMENTUM) * new).astype(old.dtype)


def _plain_batch_norm(mask: Array | None, x: Array, scale: Row, bias: Row, **_: float) -> Arrays:
    real = jnp.ones((x.shape[0], 1), bool) if mask is None else mask[:, None]
    total, count = batch_sum((jnp.where(real, x, 0).sum(0), real.sum(dtype=x.dtype)))
    mean = total / (count := jnp.maximum(count, 1))
    var = batch_sum(jnp.square(jnp.where(real, x - mean[None], 0)).sum(0)) / count
    return standardise(x, mean, var, scale, bias), *jax.lax.stop_gradient((mean, var))


_batch_norm = fused("batch_norm", _plain_batch_norm)


def _plain_row_norm(
    _: None,
    x: Array,
    shift: Row,
    scale: Row,
    bias: Row,
    *,
    centred: bool,
    share: float,
    epsilon: float,
) -> Arrays:
    """c = x − shift, less its mean if `centred`; then c / √(share ‖c‖² + ε) · scale + bias."""
    c = x - shift[None]
    c = c - c.mean(1, keepdims=True) if centred else c
    root = jax.lax.rsqrt(share * (c * c).sum(1, keepdims=True) + epsilon)
    return (c * root * scale[None] + bias[None],)


_fused_row_norm = fused("row_norm", _plain_row_norm)


def _row_norm(x: Array, *vectors: Row, **options: Any) -> Array:
    run: Callable = _fused_row_norm if x.shape[1] <= WIDEST_FUSED else _plain_row_norm
    return run(None, x, *vectors, **options)[0]


def inverse_root(x: Array) -> Array:
    """x^-½, and 0 with a finite gradient at 0."""
    return jnp.where(x > 0, jax.lax.rsqrt(jnp.where(x > 0, x, 1)), 0)
