"""The Weisfeiler-Leman test, 1-WL: what it cannot tell apart, message passing cannot either.

It runs on the host, with exact tables in place of hashes. Nodes start from their features, if
they have any, and hear from their senders. The features of edges play no part.
"""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from jraph import GraphsTuple


def distinguishes(first: GraphsTuple, second: GraphsTuple, rounds: int | None = None) -> bool:
    """True proves that two graphs are not isomorphic. False proves nothing."""
    ours, theirs = colours([first, second], rounds)
    return sorted(ours) != sorted(theirs)


def colours(graphs: Sequence[GraphsTuple], rounds: int | None = None) -> list[np.ndarray]:
    """Each graph's node colours, from one table, after `rounds` or once no colour splits."""
    labels, senders, ends = list[Hashable](), list[list[int]](), [0]
    for graph in graphs:
        size = int(np.sum(graph.n_node))
        rows = np.ones((size, 1)) if graph.nodes is None else np.asarray(graph.nodes)
        edges = np.array(
            [[], []] if graph.senders is None else [graph.senders, graph.receivers], int
        )
        if len(rows) != size or ((edges < 0) | (edges >= size)).any():
            raise ValueError(f"A graph of {size} nodes has features or edges for others")
        labels += [tuple(row.ravel().tolist()) for row in rows]
        senders += [[] for _ in range(size)]
        for sender, receiver in (edges.T + ends[-1]).tolist():
            senders[receiver].append(sender)
        ends.append(len(labels))

    now = _numbered(labels)
    for _ in range(len(now) if rounds is None else rounds):
        heard = (tuple(sorted(now[j] for j in own)) for own in senders)
        before, now = now, _numbered(zip(now, heard, strict=True))
        if now == before:
            break
    return np.split(np.array(now, int), ends[1:-1])


def _numbered(values: Iterable[Hashable]) -> list[int]:
    table: dict[Hashable, int] = {}
    return [table.setdefault(value, len(table)) for value in values]
