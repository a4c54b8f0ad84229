"""Attention between all the nodes of each graph, in memory that grows only with their number."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
from jraph import GraphsTuple

from zoo.ops.adjacency import Context
from zoo.ops.graphs import graph_numbers, real_nodes
from zoo.ops.primitive import Arrays, accumulator, map_rows, result_dtype
from zoo.ops.random import drop_below, node_numbers, random_bits
from zoo.ops.rules import fused
from zoo.ops.validation import validate_operands

Heads = Float[Array, "node head feature"]

_QUERIES_AT_ONCE = 512


@validate_operands
def global_attention(
    graph: GraphsTuple,
    queries: Heads,
    keys: Heads,
    values: Heads,
    context: Context | None = None,
    *,
    rate: float = 0.0,
    key: PRNGKeyArray | None = None,
) -> Heads:
    """Σⱼ softmaxⱼ(queriesᵢ · keysⱼ / √features) valuesⱼ, over the real nodes j of i's graph.

    Padding gets 0. Given a key, dropout at `rate` acts on the weights after the softmax.
    """
    real, dtype = real_nodes(graph, context), accumulator(queries, keys, values)
    n_nodes, heads, features = queries.shape
    draws, rate = None, 0.0 if key is None else rate
    if key is not None and rate:
        # A pair draws the product of two odd words, which is as uniform as they are.
        words = random_bits(key, node_numbers(n_nodes, context), 2, heads) | 1
        draws = jax.lax.bitcast_convert_type(words, jnp.int32)
    q, k, v = (jnp.where(real[:, None, None], x, 0).astype(dtype) for x in (queries, keys, values))
    options = {"threshold": drop_below(rate) - 2**31, "gain": 1 / (1 - rate)}
    out, _ = _attend_all((graph_numbers(graph), real, draws), q * features**-0.5, k, v, **options)
    return out.astype(result_dtype(values))


def _plain(
    fixed: Any, queries: Heads, keys: Heads, values: Heads, *, threshold: int, gain: float
) -> Arrays:
    graphs, real, draws = fixed

    @jax.checkpoint
    def attend(node: Array) -> tuple[Array, Array]:
        visible = (real[node] & real & (graphs == graphs[node]))[None]
        scores = jnp.einsum("hf,nhf->hn", queries[node], keys)
        scores = jnp.where(visible, scores, jnp.finfo(scores.dtype).min)
        weights = jax.nn.softmax(scores)
        if draws is not None:
            visible &= (draws[node, :1] * draws[:, 1] > threshold).T
        out = jnp.einsum("hn,nhf->hf", jnp.where(visible, weights * gain, 0), values)
        return out, jax.nn.logsumexp(jax.lax.stop_gradient(scores), 1)

    return map_rows(attend, queries.shape[0], _QUERIES_AT_ONCE)


_attend_all = fused("attend_all", _plain, gpu_kernel="transformer.attend_all")
