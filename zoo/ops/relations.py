"""Messages along typed edges, and maps chosen by node type.

No op here loops over relations, or gives an edge a matrix. Edges that share a relation and one
end share a *slot*: a row that is multiplied by the relation's matrix once.
"""

from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.export import is_symbolic_dim
from jaxtyping import Array, Float, Int
from jraph import GraphsTuple

from zoo.hops import hops_of
from zoo.ops.adjacency import Adjacency, Context, adjacency_of, count_nodes, rows_at, sort_rows
from zoo.ops.aggregate import aggregate, edge_dot, mean_weights
from zoo.ops.attention import Attention, attention_from_logits
from zoo.ops.gather import take_rows
from zoo.ops.linear import project
from zoo.ops.normalise import layer_norm
from zoo.ops.primitive import accumulator, concatenate
from zoo.ops.segments import segment_project
from zoo.ops.sharding import match_varying_axes
from zoo.ops.sparse import Nodes, Selected, SparseFeatures, TypedFeatures
from zoo.ops.validation import validate_operands
from zoo.schema import schema_of


class TypedEdges(NamedTuple):
    adjacency: Adjacency  # without the edges that break the schema
    relations: Int[Array, " edge"]  # the number of relations for an absent edge
    reach: np.ndarray  # 2 × relations: how many nodes can send, and receive, along each


class _Slots(NamedTuple):
    """Sorted by relation. The unused ones come last, and have no node."""

    of_edge: Int[Array, " edge"]
    nodes: Int[Array, " slot"]
    relations: Int[Array, " slot"]
    sizes: Int[Array, " relation"]


def type_sizes(graph: GraphsTuple) -> Int[Array, "graph type"]:
    """How many nodes of each type lie in each graph, or each hop of a sample, type after type."""
    if hops := hops_of(graph):
        return jnp.asarray(hops.sizes(count_nodes(graph)))
    schema, n_nodes, sizes = schema_of(graph), count_nodes(graph), jnp.asarray(graph.n_node)
    if schema is None:
        return sizes[:, None].astype(jnp.int32)
    if len(sizes) == 1 and n_nodes != sum(schema.counts):
        raise ValueError(f"The graph has {n_nodes} nodes, but its schema {sum(schema.counts)}")
    starts = jnp.minimum(jnp.array([0, *schema.counts[:-1]]).cumsum()[None], sizes[:, None])
    return jnp.diff(starts, append=sizes[:, None]).astype(jnp.int32)


@validate_operands
def node_types(graph: GraphsTuple) -> Int[Array, " node"]:
    """Each node's place among the schema's types; 0 in a graph without a schema."""
    sizes = type_sizes(graph)
    types = jnp.tile(jnp.arange(sizes.shape[1], dtype=jnp.int32), len(sizes))
    return types.repeat(sizes.ravel(), total_repeat_length=count_nodes(graph))


def typed_edges(graph: GraphsTuple, n_relations: int) -> TypedEdges:
    edges, schema = adjacency_of(graph), schema_of(graph)
    relations = _relation_numbers(graph, n_relations, edges.n_edges)
    fits = (relations >= 0) & (relations < n_relations)
    reach = np.tile([[edges.n_senders], [edges.n_receivers]], n_relations)
    if schema is not None:
        if len(schema.relations) != n_relations:
            found = len(schema.relations)
            raise ValueError(f"The layer has {n_relations} relations, but the schema {found}")
        wanted = np.array([[schema.types.index(t) for t in r[::2]] for r in schema.relations]).T
        counts = [np.multiply(schema.counts, len(graph.n_node))] * 2
        if hops := hops_of(graph):
            counts = [hops.sizes(rows).sum(0) for rows in (edges.n_senders, edges.n_receivers)]
        reach, types = np.take_along_axis(np.array(counts), wanted, 1), node_types(graph)
        for end, own in zip((edges.senders, edges.receivers), wanted, strict=True):
            fits &= rows_at(types, end) == rows_at(jnp.asarray(own, jnp.int32), relations)
    edges = edges.keeping(fits)
    if is_symbolic_dim(edges.n_edges):  # in an export, where counts cannot be compared
        reach = np.zeros(reach.shape, int)
    return TypedEdges(edges, jnp.where(edges.present, relations, n_relations), reach)


@validate_operands
def of_own_type(graph: GraphsTuple, table: Float[Array, "type *feature"]) -> Array:
    """For each node, its type's row."""
    types, n_nodes = node_types(graph), count_nodes(graph)
    links = Adjacency.build(
        types, jnp.arange(n_nodes), _count_types(graph, "table", table), n_nodes
    )
    return table if len(table) == 1 else _lookup(*match_varying_axes((links, table)))


@validate_operands
def typed_project(graph: GraphsTuple, x: Nodes, kernel: Float[Array, "type feature out"]) -> Array:
    """Each row times the matrix of its node's type."""
    sizes, n_types = type_sizes(graph), _count_types(graph, "kernel", kernel)
    if not isinstance(x, SparseFeatures | TypedFeatures | Selected):
        return segment_project(
            sizes.ravel(), x, jnp.tile(kernel[: sizes.shape[1]], (len(sizes), 1, 1))
        )
    every = project(x, jax.lax.collapse(kernel.swapaxes(0, 1), 1))
    rows = jnp.arange(x.shape[0]) * n_types + node_types(graph)
    return take_rows(every.reshape(x.shape[0] * n_types, -1), rows)


@validate_operands
def typed_norm(
    graph: GraphsTuple,
    x: Float[Array, "node feature"],
    scale: Float[Array, "type feature"],
    bias: Float[Array, "type feature"],
) -> Float[Array, "node feature"]:
    """Layer norm, with the scale and bias of each node's type."""
    rows = layer_norm(x, jnp.ones_like(scale[0]), jnp.zeros_like(bias[0]))
    return rows * of_own_type(graph, scale) + of_own_type(graph, bias)


def block_shape(inputs: int, outputs: int, count: int, blocks: int) -> tuple[int, int, int, int]:
    """The shape in which `relational_mean` takes `count` block-diagonal matrices."""
    if inputs % blocks or outputs % blocks:
        raise ValueError(f"{blocks} blocks must divide both widths, {inputs} and {outputs}")
    return inputs // blocks, count, blocks, outputs // blocks


@validate_operands
def relational_mean(
    graph: GraphsTuple,
    x: Nodes,
    kernel: Float[Array, "in relation block out"],
    context: Context | None = None,
    *,
    over: Literal["relation", "node"] = "relation",
) -> Float[Array, "node block*out"]:
    """Σᵣ meanⱼ xⱼ Wᵣ over the edges j → i of relation r; or one mean over all of a node's edges.

    Wᵣ is block-diagonal, with the blocks `kernel[:, r, b]`.
    """
    (height, n_relations, blocks, _), n_nodes = kernel.shape, count_nodes(graph)
    if x.shape[1] != height * blocks:
        raise ValueError(f"The kernel takes {height * blocks} features, but x has shape {x.shape}")
    edges, relations, reach = typed = typed_edges(graph, n_relations)
    groups = edges
    if over == "relation":
        slots = _slots(typed, edges.receivers, reach[1])
        groups = Adjacency.build(edges.senders, slots.of_edge, n_nodes, slots.nodes.shape[0])
    shares = mean_weights(groups, context and context.edge_weight, accumulator(kernel))

    if isinstance(x, SparseFeatures | TypedFeatures | Selected):  # a lookup, or a sparse product
        if blocks > 1:
            raise ValueError("Block-diagonal weights need dense features: project them first")
        table = project(x, kernel.reshape(height, -1)).reshape(n_nodes * n_relations, -1)
        rows = edges.senders * n_relations + relations
        return aggregate(
            Adjacency.build(rows, edges.receivers, table.shape[0], edges.n_receivers),
            table,
            "sum",
            shares,
        )

    # Each relation multiplies at the end that has fewer nodes, and crosses its edges on the other.
    early = jnp.asarray(reach[0] < reach[1])
    at_sender = rows_at(early, relations, False)
    slots = _slots(typed, jnp.where(at_sender, edges.senders, edges.receivers), reach.min(0))
    own, is_sender = jnp.arange(slots.nodes.shape[0]), rows_at(early, slots.relations, False)
    numbers = jnp.concatenate([slots.of_edge, own])
    sources = jnp.concatenate(
        [jnp.where(at_sender, -1, edges.senders), jnp.where(is_sender, slots.nodes, -1)]
    )
    targets = jnp.concatenate(
        [jnp.where(at_sender, edges.receivers, -1), jnp.where(is_sender, -1, slots.nodes)]
    )
    shares = concatenate([shares, jnp.ones(own.shape[0], shares.dtype)], 0)
    rows = aggregate(Adjacency.build(sources, numbers, n_nodes, own.shape[0]), x, "sum", shares)
    rows = _transform(slots, rows, kernel.transpose(1, 2, 0, 3))
    return aggregate(
        Adjacency.build(numbers, targets, own.shape[0], edges.n_receivers), rows, "sum", shares
    )


@validate_operands
def relational_attention(
    graph: GraphsTuple,
    queries: Float[Array, "receiver head*feature"],
    keys: Float[Array, "node head*feature"],
    values: Float[Array, "node head*feature"],
    scoring: Float[Array, "relation head feature feature"],
    messaging: Float[Array, "relation head feature feature"],
    context: Context | None = None,
) -> tuple[Float[Array, "node head*feature"], Attention]:
    """Σⱼ αᵢⱼ vⱼ Mᵣ per head, where α = softmax (kⱼ Aᵣ)·qᵢ over all edges into i, and α itself.

    A is `scoring`, and M `messaging`.
    """
    (n_relations, *shape, _), n_nodes = scoring.shape, count_nodes(graph)
    edges, _, reach = typed = typed_edges(graph, n_relations)
    slots = _slots(typed, edges.senders, reach[0])
    n_slots = slots.nodes.shape[0]
    inward = Adjacency.build(slots.nodes, jnp.arange(n_slots), n_nodes, n_slots)
    outward = Adjacency.build(slots.of_edge, edges.receivers, n_slots, edges.n_receivers)
    keys, values = (
        _transform(slots, aggregate(inward, x), own).reshape(n_slots, *shape)
        for x, own in ((keys, scoring), (values, messaging))
    )
    logits = edge_dot(outward, keys, queries.reshape(queries.shape[0], *shape))
    attention = attention_from_logits(edges, logits, context and context.edge_weight)
    return aggregate(outward, values, "sum", attention.weights).reshape(queries.shape), attention


def _transform(slots: _Slots, rows: Array, blocks: Float[Array, "relation block in out"]) -> Array:
    _, count, height, width = blocks.shape
    rows = segment_project(slots.sizes, rows.reshape(rows.shape[0], count, height), blocks)
    return rows.reshape(rows.shape[0], count * width)


def _slots(typed: TypedEdges, ends: Int[Array, " edge"], reach: np.ndarray) -> _Slots:
    """A slot for each pair of a relation and one of `ends`. `reach` bounds their number."""
    n_nodes, n_edges = typed.adjacency.n_senders, typed.adjacency.n_edges
    most: Any = n_edges if is_symbolic_dim(n_edges) else min(int(reach.sum()), n_edges)
    by_node = sort_rows(ends, typed.relations, n_nodes)
    starts, order, _ = sort_rows(by_node.neighbours, by_node.edges, len(reach))
    nodes, relations = rows_at(ends, order), rows_at(typed.relations, order)
    present = relations < len(reach)
    first = present & ((jnp.diff(nodes, prepend=-1) != 0) | (jnp.diff(relations, prepend=-1) != 0))
    opened = jnp.cumsum(first, dtype=jnp.int32)

    def by_slot(values: Array, fill: int) -> Array:
        places = jnp.where(first, opened - 1, most)
        return jnp.full(most, fill, jnp.int32).at[places].set(values, mode="drop")

    of_edge = jnp.zeros(n_edges, jnp.int32).at[order].set(jnp.where(present, opened - 1, most))
    sizes = jnp.diff(jnp.pad(opened, (1, 0))[starts])
    return _Slots(of_edge, by_slot(nodes, n_nodes), by_slot(relations, len(reach)), sizes)


def _relation_numbers(graph: GraphsTuple, n_relations: int, n_edges: int) -> Array:
    numbers: Any = graph.edges
    if getattr(numbers, "shape", None) == (n_edges,) and numbers.dtype.kind in "iu":
        return jnp.asarray(numbers, jnp.int32)
    if n_relations > 1 and n_edges:
        raise ValueError("graph.edges must be integers: the number of each edge's relation")
    return jnp.zeros(n_edges, jnp.int32)


def _count_types(graph: GraphsTuple, name: str, table: Array) -> int:
    if (schema := schema_of(graph)) and len(schema.types) != len(table):
        raise ValueError(f"{name} has {len(table)} node types, but the schema {len(schema.types)}")
    return len(table)


@jax.custom_jvp
def _lookup(links: Adjacency, table: Array) -> Array:
    """A gather, which XLA fuses; its gradient is a sum, since XLA's scatter is slow on CPU."""
    return table.at[links.senders].get(mode="promise_in_bounds")


_lookup.defjvp(lambda xs, tangents: (_lookup(*xs), aggregate(xs[0], tangents[1])))
