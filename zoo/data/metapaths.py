"""Metapaths: walks through a schema, such as author-paper-author, and the graphs that they make."""

import functools
import itertools
import operator
from collections.abc import Sequence

import numpy as np
import scipy.sparse
from jraph import GraphsTuple

from zoo.data.typed import assemble, edges_of
from zoo.errors import InputError, match_name
from zoo.ops import TypedFeatures
from zoo.schema import Relation, Schema, schema_of

MOST_EDGES = 25_000_000  # of one metapath; training takes about 100 bytes for each
_FIRST_ROWS = 32

Step = list[Relation]  # an edge of any of these will do


def metapath_graph(graph: GraphsTuple, metapaths: Sequence[str]) -> GraphsTuple:
    """A typed graph with a relation for each metapath, and an edge wherever one has a walk.

    A metapath names types, with a relation between two of them to take only that one. The result
    keeps the types at the metapaths' ends.
    """
    if (schema := schema_of(graph)) is None:
        raise InputError("Metapaths need a typed graph.")
    relations = metapath_relations(schema, metapaths)
    kept = end_types(schema, relations)
    smaller, rows = Schema(kept, tuple(map(schema.count, kept)), ()), []
    for number, relation in enumerate(relations):
        starts = [[smaller.nodes(end).start for end in relation[::2]]]
        rows.append(np.insert(_walk(graph, relation.name) + starts, 2, number, axis=1))
    nodes = TypedFeatures(tuple(graph.nodes[name] for name in kept), kept)
    return assemble(nodes, relations, np.concatenate(rows), reverse=False)


def find_metapaths(schema: Schema, node_type: str) -> list[str]:
    """The shortest round trip from a type to each other one, and any edges within it."""
    linked = {(relation.sender, relation.receiver) for relation in schema.relations}
    paths = [[start := match_name(node_type, schema.types, "node type")]]
    for path in paths:  # breadth first: the list grows as it is read
        reached = {each[-1] for each in paths}
        near = (to for to in schema.types if {(path[-1], to), (to, path[-1])} <= linked)
        paths += [[*path, to] for to in near if to not in reached]
    trips = ["-".join(path + path[-2::-1]) for path in paths[1:]]
    if found := [f"{start}-{start}"] * ((start, start) in linked) + trips:
        return found
    raise InputError(f"No metapath leads from {start} back to it. Add the relations' inverses.")


def metapath_relations(schema: Schema, metapaths: Sequence[str]) -> list[Relation]:
    if isinstance(metapaths, str) or not metapaths:
        raise InputError("Give a list of one or more metapaths, such as ['author-paper-author'].")
    walks = {text.strip(): _steps(schema, text) for text in metapaths}
    return [Relation(own[0][0].sender, text, own[-1][0].receiver) for text, own in walks.items()]


def end_types(schema: Schema, relations: Sequence[Relation]) -> tuple[str, ...]:
    return tuple(name for name in schema.types if any(name in each[::2] for each in relations))


def _steps(schema: Schema, text: str) -> list[Step]:
    known = [*(relation.name for relation in schema.relations), *schema.types]
    words = [match_name(word, known, "type or relation") for word in text.split("-")]
    types = [place for place, word in enumerate(words) if word in schema.types]
    if len(types) < 2 or (types[0], types[-1]) != (0, len(words) - 1):
        raise InputError(f"The metapath {text!r} must start with a node type and end with one.")
    steps = []
    for here, there in itertools.pairwise(types):
        ends, named = (words[here], words[there]), words[here + 1 : there]
        steps.append([r for r in schema.relations if r[::2] == ends and named in ([], [r.name])])
        if not steps[-1]:
            step = "-".join(words[here : there + 1])
            raise InputError(
                f"The metapath {text!r} takes the step {step}, which no relation makes."
            )
    return steps


def _walk(graph: GraphsTuple, text: str) -> np.ndarray:
    """In ever larger samples of the first nodes, so that too dense a result is seen early."""
    first, *rest = (_matrix(graph, step) for step in _steps(graph.globals, text))
    order, found, done = np.random.RandomState(0).permutation(first.shape[0]), [], 0
    while done < len(order):
        rows = order[done : 2 * done + _FIRST_ROWS]
        places, receivers = functools.reduce(operator.matmul, rest, first[rows]).nonzero()
        found.append(np.stack([rows[places], receivers], 1))
        done += len(rows)
        size = sum(map(len, found)) * len(order) // done
        if size > MOST_EDGES * (2 - done / len(order)):  # an early estimate may be well off
            raise InputError(
                f"The metapath {text} would have about {size:,} edges, and the limit is "
                f"{MOST_EDGES:,}. Name other metapaths."
            )
    return np.concatenate(found)


def _matrix(graph: GraphsTuple, step: Step) -> scipy.sparse.csr_array:
    pairs = np.concatenate([edges_of(graph, relation) for relation in step])
    shape = tuple(map(graph.globals.count, step[0][::2]))
    return scipy.sparse.csr_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape)
