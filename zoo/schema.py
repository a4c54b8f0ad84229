"""The node types and relations of a typed graph. It lies in `graph.globals`."""

import dataclasses
from typing import NamedTuple

import jax
import numpy as np
from jraph import GraphsTuple

from zoo.errors import InputError, match_name
from zoo.hops import hops_of


class Relation(NamedTuple):
    """Edges from nodes of one type to nodes of another, or of the same."""

    sender: str
    name: str
    receiver: str

    def __str__(self) -> str:
        return "-".join(self)


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Schema:
    """Nodes are numbered type by type, and `graph.edges` holds each edge's place in `relations`."""

    types: tuple[str, ...]
    counts: tuple[int, ...]
    relations: tuple[Relation, ...]

    def nodes(self, node_type: str) -> slice:
        """The numbers of one type's nodes."""
        place = self.types.index(match_name(node_type, self.types, "node type"))
        return slice(sum(self.counts[:place]), sum(self.counts[: place + 1]))

    def count(self, node_type: str) -> int:
        nodes = self.nodes(node_type)
        return nodes.stop - nodes.start

    def find(self, text: str) -> Relation:
        """A relation by its name, as `sender-receiver`, or as `sender-name-receiver`."""
        spellings: dict[str, list[Relation]] = {}
        for each in self.relations:
            for spelling in (each.name, f"{each.sender}-{each.receiver}", str(each)):
                spellings.setdefault(spelling, []).append(each)
        found = spellings[match_name(text, spellings, "relation")]
        if len(found) > 1:
            raise InputError(f"{text!r} could be any of: {', '.join(map(str, found))}.")
        return found[0]


def check_typed_batch(graph: GraphsTuple) -> None:
    """Reject a batch of `TypedFeatures`, whose rows go type by type while its edges do not.

    Args:
        graph: Any graph or batch.

    Raises:
        InputError: If `graph.nodes` has a table per type, and `graph.n_node` several graphs.
    """
    has_tables = hasattr(getattr(graph, "nodes", None), "tables")
    if has_tables and not hops_of(graph) and np.size(graph.n_node) > 1:
        raise InputError(
            f"graph.nodes is TypedFeatures, but graph.n_node has {np.size(graph.n_node)} graphs. "
            "jraph.batch and jraph.pad_with_graphs put typed rows out of order. Pass one graph at "
            "a time, or make graph.nodes a matrix first, with zoo.ops.dense or a layer."
        )


def schema_of(graph: GraphsTuple) -> Schema | None:
    check_typed_batch(graph)
    found = hops.schema if (hops := hops_of(graph)) else getattr(graph, "globals", None)
    return found if isinstance(found, Schema) else None


def nodes_of(graph: GraphsTuple, node_type: str | None = None) -> slice:
    """The numbers of one type's nodes; of all, in a graph without types."""
    schema = schema_of(graph)
    return schema.nodes(node_type) if schema and node_type else slice(0, graph.nodes.shape[0])


def sides_of(graph: GraphsTuple, types: tuple[str, ...]) -> list[slice]:
    """The nodes that can be a pair's sender, and its receiver; without `types`, all."""
    return [nodes_of(graph, end) for end in types or (None, None)]
