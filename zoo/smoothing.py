"""How alike a layer has made the nodes. Each takes any nodes × features array, outside `jit`.

They compute in float64 on the host, since the figures of a deep network span many magnitudes.
"""

import numpy as np
from jraph import GraphsTuple
from numpy.typing import ArrayLike

_ENTRIES_AT_ONCE = 2**18


def measure(graph: GraphsTuple, h: ArrayLike) -> dict[str, float]:
    """All the measures, by name."""
    h = _matrix(h)
    energy, values = dirichlet_energy(graph, h), _singular_values(h)
    return {
        "spread": feature_spread(h),
        "energy": energy,
        "normalised_energy": _per_square(energy, h),
        "mad": mean_average_distance(h),
        "effective_rank": _effective_rank(values),
    }


def feature_spread(h: ArrayLike) -> float:
    """The mean over features of their population deviation across nodes."""
    return float(_matrix(h).std(0).mean())


def dirichlet_energy(graph: GraphsTuple, h: ArrayLike, *, normalised: bool = False) -> float:
    """tr(Hᵀ (I − Â) H), with the Â of GCN; over ‖H‖² if `normalised`.

    An edge without its reverse counts as half an edge each way.
    """
    h = _matrix(h)
    senders, receivers = _edges(graph, len(h))
    degree = np.bincount(np.append(senders, receivers), minlength=len(h)) / 2 + 1
    energy = _squared_gaps(h / np.sqrt(degree)[:, None], senders, receivers).sum() / 2
    return _per_square(energy, h) if normalised else float(energy)


def mean_average_distance(h: ArrayLike, graph: GraphsTuple | None = None) -> float:
    """MAD (Chen et al. 2020): the mean over nodes of their mean 1 − cos(hᵢ, hⱼ).

    j is every other node or, given a graph, every neighbour. Rows of zeros are left out.
    """
    h = _matrix(h)
    lengths = np.linalg.norm(h, axis=1)
    used = lengths > 0
    units = h / np.where(used, lengths, 1)[:, None]
    if graph is None:  # 1 − cos is half a squared distance, whose mean over pairs is a variance
        return float(units[used].var(0, ddof=1).sum()) if used.sum() > 1 else 0.0
    senders, receivers = _edges(graph, len(h))
    senders, receivers = (end[used[senders] & used[receivers]] for end in (senders, receivers))
    counts = np.bincount(receivers)
    shares = _squared_gaps(units, senders, receivers) / 2 / counts[receivers]
    return float(shares.sum() / max(np.count_nonzero(counts), 1))


def effective_rank(h: ArrayLike) -> float:
    """exp of the entropy of the singular values over their sum: 1 at collapse, 0 for zeros."""
    return _effective_rank(_singular_values(_matrix(h)))


def numerical_rank(h: ArrayLike) -> float:
    """‖H‖² over the square of its largest singular value: 1 at collapse, 0 for zeros."""
    values = _singular_values(_matrix(h))
    return float(np.square(values / values[:1]).sum())


def _effective_rank(values: np.ndarray) -> float:
    shares = values / values.sum()
    return float(np.exp(-shares @ np.log(shares))) if len(values) else 0.0


def _singular_values(h: np.ndarray) -> np.ndarray:
    values = np.linalg.svd(h, compute_uv=False)
    return values[values > 0]


def _per_square(energy: float, h: np.ndarray) -> float:
    return float(energy and energy / np.vdot(h, h))


def _squared_gaps(h: np.ndarray, senders: np.ndarray, receivers: np.ndarray) -> np.ndarray:
    """‖hᵢ − hⱼ‖² per edge. Expanding the square would cancel just where smoothing sets in."""
    squares, step = np.empty(len(senders)), _ENTRIES_AT_ONCE // h.shape[1] + 1
    for start in range(0, len(senders), step):
        block = slice(start, start + step)
        gaps = h[senders[block]] - h[receivers[block]]
        squares[block] = np.einsum("ef,ef->e", gaps, gaps)
    return squares


def _matrix(h: ArrayLike) -> np.ndarray:
    h = np.asarray(h, np.float64)
    if h.ndim != 2 or not h.size:
        raise ValueError(f"h must be a matrix of nodes × features, not of shape {h.shape}")
    if not np.isfinite(h).all():
        raise ValueError("h holds values that are not finite")
    return h


def _edges(graph: GraphsTuple, n_nodes: int) -> np.ndarray:
    """Senders and receivers, without self-loops."""
    if (count := int(np.sum(graph.n_node))) != n_nodes:
        raise ValueError(f"h has {n_nodes} rows, but the graph has {count} nodes")
    ends = np.array([[], []] if graph.senders is None else [graph.senders, graph.receivers], int)
    return ends[:, (ends[0] != ends[1]) & ((ends >= 0) & (ends < n_nodes)).all(0)]
