"""Normalised adjacency matrices, their powers and their polynomials, applied to features."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
from jraph import GraphsTuple

from zoo.ops.adjacency import (
    Adjacency,
    Context,
    adjacency_of,
    count_nodes,
    numbers_at,
    with_self_loops,
)
from zoo.ops.aggregate import aggregate, check_rows, in_degree, mean_weights, reject_undefined
from zoo.ops.gather import take_rows
from zoo.ops.graphs import graph_numbers, readout
from zoo.ops.normalise import inverse_root
from zoo.ops.primitive import accumulator, result_dtype
from zoo.ops.random import edge_numbers, keep_mask
from zoo.ops.shapes import check_shapes
from zoo.ops.sharding import match_varying_axes
from zoo.ops.shells import shell_means
from zoo.ops.validation import validate_operands

Features = Float[Array, "node *feature"]

_MOST_UNROLLED = 3  # more hops run as a loop, so that they take no longer to compile


class _Scaled(NamedTuple):
    """Edges with their weights, and with degree^-½ at each end."""

    edges: Adjacency
    weights: Float[Array, " edge"]
    received: Float[Array, " edge"]
    sent: Float[Array, " edge"]

    @property
    def symmetric(self) -> Float[Array, " edge"]:
        return self.received * self.sent * self.weights


@validate_operands
def propagate(graph: GraphsTuple, x: Features, context: Context | None = None) -> Features:
    """Â x, where Â = D̃^-½ (A + I) D̃^-½ and D̃ holds the in-degrees, one self-loop included."""
    scaled = _scaled(graph, x, context, loops=True)
    return aggregate(scaled.edges, x, "sum", scaled.symmetric)


@validate_operands
def diffuse(
    graph: GraphsTuple,
    x: Features,
    hops: int,
    context: Context | None = None,
    *,
    alpha: float = 0.0,
    rate: float = 0.0,
    key: PRNGKeyArray | None = None,
) -> Features:
    """z ← (1 − α) Â z + α x, `hops` times from z = x.

    Given a key, each hop applies a fresh dropout at `rate` to the entries of Â.
    """
    scaled, x = _scaled(graph, x, context, loops=True), jnp.asarray(x, result_dtype(x))
    entries, numbers = (1 - alpha) * scaled.symmetric, edge_numbers(scaled.edges, context)

    def hop(z: Features, key: PRNGKeyArray | None) -> tuple[Features, None]:
        kept = entries if key is None else keep_mask(key, rate, numbers) * entries / (1 - rate)
        z = aggregate(scaled.edges, z, "sum", kept)
        return z + alpha * x if alpha else z, None

    keys = jax.random.split(key, hops) if key is not None and rate else None
    x = match_varying_axes(x, scaled, numbers, keys)
    return jax.lax.scan(hop, x, keys, length=hops, unroll=hops <= _MOST_UNROLLED)[0]


@validate_operands
def chebyshev(
    graph: GraphsTuple,
    terms: Sequence[Features],
    context: Context | None = None,
    *,
    lambda_max: float = 2.0,
) -> Features:
    """Σₖ Tₖ(L̃) terms[k], where L̃ = 2 (I − D^-½ A D^-½) / λmax − I and A has no self-loops."""
    if not len(terms):
        raise ValueError("terms must have at least one array")
    patterns = {f"terms[{order}]": (term, "node *feature") for order, term in enumerate(terms)}
    check_shapes(patterns, node=count_nodes(graph))
    scaled, stretch = _scaled(graph, terms[0], context, loops=False), 2 / lambda_max

    def laplacian(x: Features, factor: int) -> Features:
        mixed = aggregate(scaled.edges, x, "sum", -factor * stretch * scaled.symmetric)
        return mixed if stretch == 1 else mixed + factor * (stretch - 1) * x

    # Clenshaw's recurrence: a sparse product per order, although each term has its own features.
    current, previous = terms[-1], None
    for order in reversed(range(len(terms) - 1)):
        term = terms[order] if previous is None else terms[order] - previous
        current, previous = term + laplacian(current, 2 if order else 1), current
    return current


@validate_operands
def hop_means(
    graph: GraphsTuple,
    x: Features,
    hops: int,
    context: Context | None = None,
    *,
    exact: bool = False,
    per_graph: bool = False,
) -> Float[Array, "node hops+1 feature"]:
    """For k = 0 to `hops`, Pᵏ x with P = D⁻¹ A or, if `exact`, the mean of x at distance k.

    `per_graph` gives each node the mean of those over its graph.
    """
    edges, weights = adjacency_of(graph), context and context.edge_weight
    x = jnp.asarray(x, result_dtype(x))
    if exact:
        means = shell_means(edges if weights is None else edges.keeping(weights != 0), x, hops)
    else:
        steps = mean_weights(edges, weights, accumulator(x, weights))

        def hop(z: Features, _: None) -> tuple[Features, Features]:
            return (aggregate(edges, z, "sum", steps),) * 2

        initial = match_varying_axes(x, edges, steps)
        _, means = jax.lax.scan(hop, initial, length=hops, unroll=hops <= _MOST_UNROLLED)
        means = means.swapaxes(0, 1)
    means = jnp.concatenate([x[:, None], means], axis=1)
    if per_graph:
        return take_rows(readout(graph, means, "mean", context), graph_numbers(graph))
    return means


@validate_operands
def gaussian_mixture(
    graph: GraphsTuple,
    z: Float[Array, "node kernel feature"],
    coordinates: tuple[Float[Array, "2 axis"], Float[Array, " axis"]],
    centres: Float[Array, "kernel axis"],
    sharpness: Float[Array, "kernel axis"],
    context: Context | None = None,
    *,
    reduction: Literal["sum", "mean"] = "sum",
) -> Features:
    """Σₖ Σⱼ exp(−½ ‖(vᵢⱼ − centresₖ) ⊙ sharpnessₖ‖²) zⱼₖ, over edges j → i and i itself.

    vᵢⱼ = tanh((d̃ᵢ^-½, d̃ⱼ^-½) W + b), for `coordinates` (W, b). The mean divides by d̃ᵢ.
    """
    check_shapes(
        {
            "centres": (centres, "kernel axis"),
            "coordinates[0]": (coordinates[0], "2 axis"),
            "coordinates[1]": (coordinates[1], "axis"),
        }
    )
    edges, weights, received, sent = _scaled(graph, z, context, loops=True)
    weights = weights * received**2 if reduction == "mean" else weights
    (n_nodes, kernels, features), (matrix, shift) = z.shape, coordinates
    squares = jnp.zeros((kernels, 1), weights.dtype)
    # Edges lie along the last axis, the only one that XLA vectorises on CPU.
    for axis in range(len(shift)):
        v = jnp.tanh(received * matrix[0, axis] + sent * matrix[1, axis] + shift[axis])
        squares += jnp.square((v[None] - centres[:, axis, None]) * sharpness[:, axis, None])
    mixture = jnp.exp(-0.5 * squares) * weights[None]
    # With an edge per kernel, one sum runs over both k and j.
    senders = edges.senders[:, None] * kernels + jnp.arange(kernels, dtype=jnp.int32)[None]
    ends = senders.ravel(), edges.receivers.repeat(kernels)
    split = Adjacency.build(*ends, n_nodes * kernels, edges.n_receivers)
    return aggregate(split, z.reshape(n_nodes * kernels, features), "sum", mixture.T.ravel())


def _scaled(graph: GraphsTuple, x: Array, context: Context | None, loops: bool) -> _Scaled:
    """With one self-loop per node, or with none."""
    context = context or Context()
    if loops:
        edges, weights = with_self_loops(graph, context.edge_weight)
    else:
        edges, weights = adjacency_of(graph), context.edge_weight
        edges = edges.keeping(edges.senders != edges.receivers)
    dtype = accumulator(x, weights)
    weights = None if weights is None else jnp.asarray(weights, dtype)
    degree = in_degree(edges, weights) if context.degree is None else context.degree + loops
    check_rows("context.degree", degree, edges.n_senders, "nodes")
    reason = "is not positive, so its inverse square root is undefined"
    scale = inverse_root(degree.astype(dtype))
    if weights is not None or context.degree is not None:
        scale = reject_undefined(scale, degree < 0, reason)
    received = numbers_at(scale, edges.receivers)
    if weights is None:
        weights = jnp.ones(edges.n_edges, dtype)
    elif context.degree is None:
        weights_cancel = edges.present & (weights != 0) & (received == 0)
        received = reject_undefined(received, weights_cancel, reason)
    return _Scaled(edges, weights, received, numbers_at(scale, edges.senders))
