"""The edge that has each maximum over neighbours, and the gradient of that maximum."""

import math

import jax
import jax.numpy as jnp
import triton
import triton.language as tl

from zoo.ops.kernels.gpu.monoids import ARGMAX, SUM
from zoo.ops.kernels.gpu.rows import Accumulator, Reduction, load_nothing, reduce_rows, store_state
from zoo.ops.kernels.gpu.sums import load_message
from zoo.ops.kernels.gpu.tiles import Tuning, choose_tile, get_type, load_vectors, store_rows
from zoo.ops.kernels.protocols import IndexedEdges

TUNING = Tuning()


def argmax(operands: tuple[IndexedEdges, jax.Array, jax.Array | None]) -> list[jax.Array]:
    """The first edge that has each maximum of wᵢⱼ xⱼ; the number of edges where there is none."""
    edges, x, weights = operands
    arrays = [x] if weights is None else [x, weights]
    output = jax.ShapeDtypeStruct((edges.n_receivers, x.shape[1]), jnp.int32)
    (winners,) = reduce_rows(_ARGMAX, edges, choose_tile(x[:, None], TUNING), arrays, [output])
    return [jnp.minimum(winners, edges.n_edges)]


def sum_at_winners(fixed: tuple[IndexedEdges, jax.Array], d_out: jax.Array) -> list[jax.Array]:
    """For each sender, the sum of the entries of `d_out` whose maximum came from it."""
    edges, winners = fixed
    tile = choose_tile(d_out[:, None], TUNING)
    output = get_type(d_out, edges.n_senders)
    return reduce_rows(_GRADIENT, edges.reversed, tile, (d_out, winners), [output])


@triton.jit
def _load_candidate(
    operands: tl.tuple, row: tl.tensor, sender: tl.tuple, edge: tl.tuple, spec: tl.constexpr
) -> tl.tuple:
    value = load_message(operands, row, sender, edge, spec)[0]
    value = tl.where(value != value, float("inf"), value)  # NaN wins
    value = tl.where(sender[1], value, -float("inf"))
    return [value, tl.where(value > -float("inf"), edge[0], 2**31 - 1)]


@triton.jit
def _store_winner(
    outputs: tl.tuple, _: tl.tensor, row: tl.tuple, state: tl.tuple, spec: tl.constexpr
) -> None:
    store_rows(outputs[0], row, state[1], spec)


@triton.jit
def _load_winning_gradient(
    operands: tl.tuple, _: tl.tensor, receiver: tl.tuple, edge: tl.tuple, spec: tl.constexpr
) -> tl.tuple:
    is_winner = load_vectors(operands[1], receiver, spec) == edge[0]
    return [tl.where(is_winner, load_vectors(operands[0], receiver, spec), 0)]


_ARGMAX = Reduction(
    "argmax",
    ARGMAX,
    (Accumulator(True, -math.inf), Accumulator(True, 2**31 - 1, is_index=True)),
    load_nothing,
    _load_candidate,
    _store_winner,
)
_GRADIENT = Reduction(
    "max_gradient", SUM, (Accumulator(True),), load_nothing, _load_winning_gradient, store_state
)
