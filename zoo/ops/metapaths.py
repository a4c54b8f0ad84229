"""HAN's two levels of attention, on a graph whose relations are metapaths."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from jraph import GraphsTuple

from zoo.ops.adjacency import Adjacency, Context, count_nodes, with_self_loops
from zoo.ops.aggregate import aggregate
from zoo.ops.attention import Attention
from zoo.ops.gather import take_rows
from zoo.ops.graphs import graph_numbers, real_nodes
from zoo.ops.relations import node_types, typed_edges
from zoo.ops.shapes import check_shapes
from zoo.ops.validation import validate_operands
from zoo.schema import schema_of


class MetapathAttention(NamedTuple):
    """The fields of `Attention`, whose weights here sum to 1 within each metapath; and two more."""

    senders: Int[Array, " edge"]
    receivers: Int[Array, " edge"]
    weights: Float[Array, "edge head"]
    metapaths: Int[Array, " edge"]
    semantic: Attention  # its senders are metapaths, and it has one head


@validate_operands
def metapath_copies(
    graph: GraphsTuple, count: int, context: Context | None = None
) -> tuple[Adjacency, Array | None]:
    """One graph of all metapaths, with self-loops: node i of metapath p is i · `count` + p."""
    edges, metapaths, _ = typed_edges(graph, count)
    copies = graph._replace(
        nodes=np.empty((count_nodes(graph) * count, 0)),
        senders=edges.senders * count + metapaths,
        receivers=edges.receivers * count + metapaths,
    )
    return with_self_loops(copies, context and context.edge_weight)


@validate_operands
def semantic_weights(
    graph: GraphsTuple, scores: Float[Array, "node metapath"], context: Context | None = None
) -> Float[Array, "node metapath"]:
    """The softmax, over the metapaths into a node's type, of the scores' mean over that type."""
    (n_nodes, count), schema = scores.shape, schema_of(graph)
    leads_to = np.ones((1, count), bool)
    if schema is not None:
        check_shapes({"scores": (scores, f"node {len(schema.relations)}")})
        leads_to = np.array(
            [[r.receiver == name for r in schema.relations] for name in schema.types]
        )
        leads_to |= ~leads_to.any(1, keepdims=True)  # such a type has its self-loops alone
    types = node_types(graph)
    groups = graph_numbers(graph) * len(leads_to) + types
    nodes = jnp.where(real_nodes(graph, context), jnp.arange(n_nodes), -1)
    members = Adjacency.build(nodes, groups, n_nodes, len(graph.n_node) * len(leads_to))
    allowed = np.tile(leads_to, (len(graph.n_node), 1))
    return take_rows(jax.nn.softmax(aggregate(members, scores, "mean"), where=allowed), groups)


@validate_operands
def mix_metapaths(
    z: Float[Array, "node*metapath *feature"], weights: Float[Array, "node metapath"]
) -> Float[Array, "node feature"]:
    """Each node's weighted sum of its copies."""
    copies = jnp.arange(len(z))
    edges = Adjacency.build(copies, copies // weights.shape[1], len(z), len(weights))
    return aggregate(edges, z, "sum", weights.ravel())


@validate_operands
def both_levels(copies: Attention, semantic: Float[Array, "node metapath"]) -> MetapathAttention:
    """From the attention on `metapath_copies`, and the `semantic_weights`."""
    count = semantic.shape[1]
    nodes, metapaths = jnp.divmod(jnp.arange(semantic.size, dtype=jnp.int32), count)
    return MetapathAttention(
        copies.senders // count,
        copies.receivers // count,
        copies.weights,
        copies.receivers % count,
        Attention(metapaths, nodes, semantic.reshape(-1, 1)),
    )
