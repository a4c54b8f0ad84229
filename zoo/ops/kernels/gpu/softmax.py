"""The softmax over each receiver's edges. A kernel finds the normalisers, and XLA applies them."""

import math

import jax
import jax.numpy as jnp
import triton
import triton.language as tl

from zoo.ops.kernels.gpu.monoids import SOFTMAX, replace_empty_maximum
from zoo.ops.kernels.gpu.rows import Accumulator, Reduction, load_nothing, reduce_rows
from zoo.ops.kernels.gpu.tiles import Tuning, choose_tile, get_type, load_scalars, store_rows
from zoo.ops.kernels.protocols import IndexedEdges

TUNING = Tuning(max_columns=32)
NORMALISERS = (Accumulator(False, -math.inf), Accumulator(False))


def softmax(edges: IndexedEdges, logits: jax.Array) -> list[jax.Array]:
    """Normalise `logits`, of shape (edge, head). An absent edge gets 0."""
    tile = choose_tile(logits[..., None], TUNING)
    outputs = [get_type(logits, edges.n_receivers)] * 2
    normalisers = reduce_rows(_NORMALISERS, edges, tile, [logits], outputs)
    maximum, scale = (x.at[edges.receivers].get(mode="clip") for x in normalisers)
    return [jnp.where(edges.present[:, None], jnp.exp(logits - maximum) * scale, 0)]


@triton.jit
def make_softmax_state(logits: tl.tensor, mask: tl.tensor) -> tl.tuple:
    return [tl.where(mask, logits, -float("inf")), tl.zeros_like(logits) + 1]


@triton.jit
def store_normalisers(
    outputs: tl.tuple, _: tl.tensor, row: tl.tuple, state: tl.tuple, spec: tl.constexpr
) -> tl.tensor:
    """Store each row's largest logit and the reciprocal of its denominator; return the latter."""
    scale = tl.where(state[1] == 0, 0, 1 / tl.where(state[1] == 0, 1, state[1]))
    store_rows(outputs[0], row, replace_empty_maximum(state[0]), spec)
    store_rows(outputs[1], row, scale, spec)
    return scale


@triton.jit
def _load_logit(
    operands: tl.tuple, row: tl.tensor, sender: tl.tuple, edge: tl.tuple, spec: tl.constexpr
) -> tl.tuple:
    return make_softmax_state(load_scalars(operands[0], edge, spec), edge[1])


_NORMALISERS = Reduction(
    "softmax", SOFTMAX, NORMALISERS, load_nothing, _load_logit, store_normalisers
)
