"""Where a node lies in its graph: random-walk and Laplacian encodings."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from jraph import GraphsTuple

from zoo.ops.adjacency import Context, Positions, adjacency_of
from zoo.ops.aggregate import aggregate, mean_weights
from zoo.ops.graphs import graph_numbers, real_nodes
from zoo.ops.normalise import Row, batch_norm
from zoo.ops.primitive import accumulator
from zoo.ops.random import keep_mask
from zoo.ops.sharding import match_varying_axes
from zoo.ops.validation import validate_operands

_WALKS_AT_ONCE = 64  # per graph
_LARGEST_DENSE = 400  # nodes of a component; above it, the sparse eigensolver is faster
_MIN_WALK_VARIANCE = 0.25**2  # 0.25 is a triangle's probability of return after three steps


@validate_operands
def positions(
    graph: GraphsTuple, walk_steps: int, eigenvectors: int, context: Context | None = None
) -> Positions:
    """Both encodings: the context's if it holds them, or else computed from the edges."""
    if context is None or context.positions is None:
        return Positions(
            return_probabilities(graph, walk_steps, context) if walk_steps else None,
            laplacian_spectrum(graph, eigenvectors, context) if eigenvectors else None,
        )
    held = [0 if each is None else each.shape[1] for each in context.positions]
    if held != [walk_steps, eigenvectors]:
        wanted = f"{walk_steps} walk steps and {eigenvectors} eigenvectors"
        raise ValueError(f"The model takes {wanted}, but the context holds {held[0]} and {held[1]}")
    return context.positions


@validate_operands
def return_probabilities(
    graph: GraphsTuple, steps: int, context: Context | None = None
) -> Float[Array, "node steps"]:
    """(Pᵏ)ᵢᵢ for k = 1 to `steps`, with P = D⁻¹ A. It takes edges × the largest graph's nodes."""
    edges, weights = adjacency_of(graph), jax.lax.stop_gradient(context and context.edge_weight)
    moves = mean_weights(edges, weights, accumulator(graph.nodes.dtype, weights))
    sizes = jnp.asarray(graph.n_node)
    # The graphs of a batch never meet, so walks from the i-th node of each share a column.
    place = jnp.arange(edges.n_receivers) - (sizes.cumsum() - sizes)[graph_numbers(graph)]
    turn, column = jnp.divmod(place[:, None], _WALKS_AT_ONCE)

    def step(walks: Array, _: None) -> tuple[Array, Array]:
        walks = aggregate(edges, walks, "sum", moves)
        return walks, jnp.take_along_axis(walks, column, axis=1)[:, 0]

    def walk(now: Array, found: Array) -> Array:
        starts = (turn == now) & (column == jnp.arange(_WALKS_AT_ONCE)[None])
        initial = match_varying_axes(starts.astype(moves.dtype), edges, moves)
        _, returned = jax.lax.scan(step, initial, length=steps)
        return jnp.where(turn == now, returned.T, found)

    turns = turn[:, 0].max(initial=0, where=real_nodes(graph, context)) + 1
    zeros = match_varying_axes(jnp.zeros((place.shape[0], steps), moves.dtype), edges, moves, turns)
    return jax.lax.fori_loop(0, turns, walk, zeros)


def compute_walk_moments(
    walks: Float[Array, "node steps"], context: Context | None = None
) -> tuple[Row, Row]:
    """Compute the batch statistics that standardise return probabilities.

    A step can be constant in training: without odd cycles, every odd step is 0. Dividing by its
    variance would multiply the first other value by hundreds, so the variance has a lower bound.

    Args:
        walks: The return probabilities. They have no gradient, and neither do the results.
        context: Its `node_mask` excludes padding.

    Returns:
        Each step's mean, and its variance or the lower bound, whichever is larger.
    """
    ones = jnp.ones(walks.shape[1], walks.dtype)
    _, mean, variance = batch_norm(walks, ones, jnp.zeros_like(ones), context)
    return mean, jnp.maximum(variance, _MIN_WALK_VARIANCE)


@validate_operands
def laplacian_spectrum(
    graph: GraphsTuple, count: int, context: Context | None = None
) -> Float[Array, "node count 2"]:
    """A node's entry in the lowest eigenvectors of D − A, each beside its eigenvalue.

    Each connected component has its own, the constant one included; past a component's size the
    eigenvalue is −1. Directions are ignored. SciPy solves it on the host, also under `jit`.
    """
    edges, weights = adjacency_of(graph), jax.lax.stop_gradient(context and context.edge_weight)
    weights = edges.present * (jnp.ones(edges.n_edges) if weights is None else weights)
    result = jax.ShapeDtypeStruct((edges.n_receivers, count, 2), jnp.float32)
    solve = functools.partial(_solve, result.shape)
    arrays = (edges.senders, edges.receivers, weights.astype(jnp.float32))
    spectrum = jax.pure_callback(solve, result, *arrays, vmap_method="sequential")
    return match_varying_axes(spectrum, arrays)


@validate_operands
def flip_signs(spectrum: Float[Array, "node count 2"], key: PRNGKeyArray | None) -> Array:
    """Give each eigenvector a random sign, since the solver's choice of it means nothing."""
    if key is None:
        return spectrum
    kept = keep_mask(key, 0.5, jnp.arange(spectrum.shape[1]))[:, None] | (jnp.arange(2) == 1)[None]
    return jnp.where(kept[None], spectrum, -spectrum)


def _solve(shape: tuple[int, ...], *edges: Any) -> np.ndarray:
    from scipy.sparse import coo_array, csgraph  # here, since SciPy is slow to import

    (n_nodes, count, _), (senders, receivers, weights) = shape, map(np.asarray, edges)
    used = weights != 0
    matrix = coo_array((weights[used], (receivers[used], senders[used])), (n_nodes, n_nodes), float)
    matrix = (matrix + matrix.T).tocsr() / 2
    _, components = csgraph.connected_components(matrix, directed=False)
    order = np.argsort(components, kind="stable")
    laplacian = csgraph.laplacian(matrix).tocsr()[order][:, order]

    spectrum = np.broadcast_to(np.array([0, -1], np.float32), shape).copy()
    ends = np.cumsum(np.bincount(components))
    for start, end in zip([0, *ends], ends, strict=False):
        values, vectors = _lowest(laplacian[start:end, start:end], count)
        vectors *= np.where((vectors**3).sum(0) < 0, -1, 1)  # a sign that no numbering changes
        pairs = np.broadcast_arrays(vectors, values.clip(0)[None])
        spectrum[order[start:end], : len(values)] = np.stack(pairs, axis=-1)
    return spectrum


def _lowest(laplacian: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    from scipy.sparse.linalg import eigsh

    size = laplacian.shape[0]
    if size <= max(_LARGEST_DENSE, 2 * count):
        values, vectors = np.linalg.eigh(laplacian.toarray())
    else:
        start = np.random.default_rng(0).standard_normal(size)
        values, vectors = eigsh(laplacian.tocsc(), count, sigma=-1e-3, v0=start)
    lowest = np.argsort(values)[:count]
    return values[lowest], vectors[:, lowest]
