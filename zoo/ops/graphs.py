"""Which graph of a batch each node is in, and readouts from nodes to graphs."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int
from jraph import GraphsTuple

from zoo.ops.adjacency import Adjacency, Context, count_nodes, ends_of, rows_at
from zoo.ops.aggregate import Reduction, aggregate, check_rows
from zoo.ops.gather import take_rows
from zoo.ops.validation import validate_operands


def graph_numbers(graph: GraphsTuple) -> Int[Array, " node"]:
    sizes, n_nodes = jnp.asarray(graph.n_node), count_nodes(graph)
    return jnp.arange(sizes.shape[0], dtype=jnp.int32).repeat(sizes, total_repeat_length=n_nodes)


def first_numbers(graph: GraphsTuple, context: Context | None) -> Int[Array, " graph"] | None:
    """What whole graphs draw by: their first nodes' `context.numbers`, if there are any."""
    if context is None or context.numbers is None:
        return None
    sizes = jnp.asarray(graph.n_node)
    return rows_at(jnp.asarray(context.numbers), sizes.cumsum() - sizes)


def real_nodes(graph: GraphsTuple, context: Context | None) -> Bool[Array, " node"]:
    """False for padding."""
    if context is None or context.node_mask is None:
        return jnp.ones(count_nodes(graph), bool)
    check_rows("context.node_mask", context.node_mask, count_nodes(graph), "nodes")
    return jnp.asarray(context.node_mask, bool)


def membership(graph: GraphsTuple, context: Context | None = None) -> Adjacency:
    """An edge from each real node to its graph, so that ops on edges also act on graphs."""
    n_nodes = count_nodes(graph)
    nodes = jnp.where(real_nodes(graph, context), jnp.arange(n_nodes, dtype=jnp.int32), -1)
    return Adjacency.build(nodes, graph_numbers(graph), n_nodes, graph.n_node.shape[0])


@validate_operands
def graph_sizes(graph: GraphsTuple, context: Context | None = None) -> Int[Array, " graph"]:
    """The number of real nodes in each graph."""
    return jnp.diff(membership(graph, context).by_receiver.starts)


@validate_operands
def readout(
    graph: GraphsTuple,
    x: Float[Array, "node *feature"],
    reduction: Reduction = "sum",
    context: Context | None = None,
) -> Float[Array, "graph *feature"]:
    """The sum, mean or maximum of x over each graph's real nodes; 0 for a graph without any."""
    return aggregate(membership(graph, context), x, reduction)


def mean_of_own_graph(
    graph: GraphsTuple, x: Float[Array, "node feature"], context: Context | None = None
) -> Float[Array, "#node feature"]:
    """For each node, the mean of x over the real nodes of its graph. One graph gives one row."""
    means = readout(graph, x, "mean", context)
    return means if means.shape[0] == 1 else take_rows(means, graph_numbers(graph))


@validate_operands
def between_real_nodes(graph: GraphsTuple, context: Context | None) -> Bool[Array, " edge"]:
    real, (senders, receivers) = real_nodes(graph, context), ends_of(graph)
    return rows_at(real, senders, False) & rows_at(real, receivers, False)
