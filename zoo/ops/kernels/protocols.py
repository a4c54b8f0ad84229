"""What kernels read of an `Adjacency`, so that they need not import the ops that call them."""

from typing import NamedTuple, Protocol, Self

from jaxtyping import Array, Int


class Rows(NamedTuple):
    """Edges grouped by one endpoint: node i has those at positions starts[i] to starts[i + 1]."""

    starts: Int[Array, " node+1"]
    neighbours: Int[Array, " edge"]  # the other endpoint of the edge at each position
    edges: Int[Array, " edge"]  # its index in the graph


class IndexedEdges(Protocol):
    """Edges in their given order, with an index by each endpoint."""

    @property
    def senders(self) -> Int[Array, " edge"]: ...
    @property
    def receivers(self) -> Int[Array, " edge"]: ...
    @property
    def by_receiver(self) -> Rows: ...
    @property
    def by_sender(self) -> Rows: ...
    @property
    def n_senders(self) -> int: ...
    @property
    def n_receivers(self) -> int: ...
    @property
    def n_edges(self) -> int: ...
    @property
    def present(self) -> Array: ...
    @property
    def reversed(self) -> Self: ...
    @property
    def incidence(self) -> Self: ...
    @property
    def is_gather(self) -> bool: ...
