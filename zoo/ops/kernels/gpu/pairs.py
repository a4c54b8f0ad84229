"""A score for each edge from the rows at its endpoints: a dot product, or GATv2's logit."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import triton
import triton.language as tl

from zoo.ops.kernels.gpu.launch import launch_kernel
from zoo.ops.kernels.gpu.monoids import SUM
from zoo.ops.kernels.gpu.rows import Accumulator, Reduction, reduce_rows, store_state
from zoo.ops.kernels.gpu.tiles import (
    Tile,
    Tuning,
    choose_tile,
    get_groups,
    get_lanes,
    get_type,
    is_in_range,
    load_per_lane,
    load_scalars,
    load_vectors,
    store_rows,
)
from zoo.ops.kernels.protocols import IndexedEdges

TUNING = Tuning()


@dataclasses.dataclass(frozen=True)
class _Spec:
    compute_terms: Any  # (operands, sent, received, lanes, spec) -> a term per feature
    tile: Tile
    slope: float

    @property
    def warp_count(self) -> int:
        return self.tile.warp_count


def edge_dot(edges: IndexedEdges, sent: jax.Array, received: jax.Array) -> list[jax.Array]:
    """sentⱼ · receivedᵢ per edge and head."""
    return _score_edges("edge_dot", _multiply, edges, (sent, received))


def pair_scores(edges: IndexedEdges, *operands: jax.Array, slope: float) -> list[jax.Array]:
    """vector · LeakyReLU(sentⱼ + receivedᵢ) per edge and head, for (sent, received, vector)."""
    return _score_edges("pair_scores", _weigh_rectified_sum, edges, operands, slope)


def pair_scores_cotangent(
    fixed: tuple[IndexedEdges, Any],
    sent: jax.Array,
    received: jax.Array,
    vector: jax.Array,
    d_scores: jax.Array,
    *,
    slope: float,
) -> list[jax.Array]:
    """The cotangents of `sent`, `received` and `vector`."""
    edges, _ = fixed
    tile = choose_tile(sent, TUNING)
    reduction = dataclasses.replace(_GRADIENT, options=slope)
    sides = ((edges.reversed, sent, received), (edges, received, sent))
    by_sender, by_receiver = (
        reduce_rows(reduction, side, tile, (own, other, d_scores), [get_type(own)])[0]
        for side, own, other in sides
    )
    return apply_vector(sent, received, vector, by_sender, by_receiver)


def apply_vector(
    sent: jax.Array,
    received: jax.Array,
    vector: jax.Array,
    by_sender: jax.Array,
    by_receiver: jax.Array,
) -> list[jax.Array]:
    """The cotangents of GATv2's operands, from each node's sum of d_logit · LeakyReLU'(pair).

    LeakyReLU(z) is LeakyReLU'(z) z, so the cotangent of `vector` needs no pass over the edges.
    """
    d_vector = (sent * by_sender).sum(0) + (received * by_receiver).sum(0)
    return [by_sender * vector[None], by_receiver * vector[None], d_vector]


def _score_edges(
    name: str, terms: Any, edges: IndexedEdges, operands: Sequence[jax.Array], slope: float = 0
) -> list[jax.Array]:
    tile = choose_tile(operands[0], TUNING)
    program_count = triton.cdiv(edges.n_edges, tile.group_count * tile.unroll)
    grid = (program_count, tile.tile_count // tile.feature_tile_count)
    sizes = (edges.n_edges, edges.n_senders, edges.n_receivers)
    dtype = jnp.promote_types(operands[0].dtype, jnp.float32)
    output = jax.ShapeDtypeStruct((edges.n_edges, tile.head_count), dtype)
    inputs = [(edges.senders, edges.receivers), operands]
    spec = _Spec(terms, tile, slope)
    return launch_kernel(name, _sum_over_features, spec, grid, sizes, inputs, [output])


@triton.jit
def scale_negatives(x: tl.tensor, pair: tl.tensor, slope: tl.constexpr) -> tl.tensor:
    """x LeakyReLU'(pair)."""
    return tl.where(pair > 0, x, x * slope)


@triton.jit
def load_vector(pointer: tl.tensor, lanes: tl.tuple, spec: tl.constexpr) -> tl.tensor:
    """Load an array of shape (head, feature)."""
    zero = tl.zeros((1, 1), tl.int32)
    return load_vectors(pointer, (zero, zero == 0, lanes), spec)


@triton.jit
def _multiply(
    operands: tl.tuple, sent: tl.tensor, received: tl.tensor, lanes: tl.tuple, spec: tl.constexpr
) -> tl.tensor:
    return sent * received


@triton.jit
def _weigh_rectified_sum(
    operands: tl.tuple, sent: tl.tensor, received: tl.tensor, lanes: tl.tuple, spec: tl.constexpr
) -> tl.tensor:
    pair = sent + received
    return scale_negatives(pair, pair, spec.slope) * load_vector(operands[2], lanes, spec)


@triton.jit
def _score_edge(
    edge: tl.tensor, first_tile: tl.tensor, sizes: tl.tensor, pointers: tl.tuple, spec: tl.constexpr
) -> tl.tensor:
    endpoints, operands, outputs = pointers
    sender = load_per_lane(endpoints[0] + edge, edge < tl.load(sizes), -1)
    receiver = load_per_lane(endpoints[1] + edge, edge < tl.load(sizes), -1)
    mask = is_in_range(sender, tl.load(sizes + 1)) & is_in_range(receiver, tl.load(sizes + 2))
    total = tl.full((spec.tile.lane_count, 1), 0, outputs[0].dtype.element_ty)
    for offset in range(spec.tile.feature_tile_count):
        lanes = get_lanes(first_tile + offset, spec)
        sent = load_vectors(operands[0], (sender, mask, lanes), spec)
        received = load_vectors(operands[1], (receiver, mask, lanes), spec)
        terms = spec.compute_terms(operands, sent, received, lanes, spec)
        total += tl.sum(terms, 1, keep_dims=True)
    return total


@triton.jit
def _sum_over_features(
    program: tl.tensor,
    head_tile: tl.tensor,
    sizes: tl.tensor,
    pointers: tl.tuple,
    spec: tl.constexpr,
) -> None:
    unroll: tl.constexpr = spec.tile.unroll
    first_tile = head_tile * spec.tile.feature_tile_count
    edges = []
    for step in tl.static_range(unroll):
        edges += [(program * unroll + step) * spec.tile.group_count + get_groups(spec)]
    # All loads come before any store, so that they can overlap.
    scores = [_score_edge(edge, first_tile, sizes, pointers, spec) for edge in edges]
    for step in tl.static_range(unroll):
        at = (edges[step], edges[step] < tl.load(sizes), get_lanes(first_tile, spec))
        store_rows(pointers[2][0], at, scores[step], spec)


@triton.jit
def _load_own(operands: tl.tuple, row: tl.tuple, spec: tl.constexpr) -> tl.tensor:
    return load_vectors(operands[0], row, spec)


@triton.jit
def _load_pair_gradient(
    operands: tl.tuple, own: tl.tensor, neighbour: tl.tuple, edge: tl.tuple, spec: tl.constexpr
) -> tl.tuple:
    pair = own + load_vectors(operands[1], neighbour, spec)
    return [scale_negatives(load_scalars(operands[2], edge, spec), pair, spec.options)]


_GRADIENT = Reduction(
    "pair_gradient", SUM, (Accumulator(True),), _load_own, _load_pair_gradient, store_state
)
