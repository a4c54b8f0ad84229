"""Which graphs share a batch, and the few shapes that batches are padded to."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_MOST_SHAPES = 4
_FAIR_PADDING = 0.1  # below this share, one more shape does not repay its compilation
_SLACK = 1.25  # a part of a batch has room for this much more than its share
_MULTIPLE = 8  # of nodes and edges: XLA vectorises a loop only if it divides evenly among threads


class Shape(NamedTuple):
    graphs: int
    nodes: int
    edges: int


def in_order(n_graphs: int, batch_size: int) -> np.ndarray:
    """A row of graphs per batch, ending in -1 if it is shorter. Lengths differ by one at most."""
    n_batches = -(-n_graphs // batch_size)
    lengths = (n_graphs + np.arange(n_batches)[::-1]) // n_batches
    used = np.arange(lengths[0])[None] < lengths[:, None]
    return np.where(used, used.cumsum().reshape(used.shape) - 1, -1)


def dealt(sizes: np.ndarray, batch_size: int, random: np.random.Generator) -> np.ndarray:
    """As `in_order`, but at random, and so that all batches hold about as many nodes and edges.

    The shuffled graphs are dealt in rounds of one per batch, and in each the largest goes to the
    lightest batch. The rounds with the largest graphs come first, so the others make up for them.
    """
    n_batches = -(-len(sizes) // batch_size)
    loads = np.append((sizes / np.maximum(sizes.mean(0), 1)).sum(1), 0)
    shuffled = np.pad(
        random.permutation(len(sizes)), (0, -len(sizes) % n_batches), constant_values=-1
    )
    rounds, totals = shuffled.reshape(-1, n_batches), np.zeros(n_batches)
    for number in np.argsort(-np.ptp(loads[rounds], axis=1)):
        graphs = rounds[number]
        graphs[np.argsort(totals)] = graphs[np.argsort(-loads[graphs])]
        totals += loads[graphs]
    return random.permutation(rounds.T)


def needs(sizes: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """The least shape of each batch. As in jraph, padding takes a graph with a node of its own."""
    real = batches >= 0
    nodes, edges = (sizes[batches] * real[..., None]).sum(1).T
    return np.column_stack([real.sum(1) + 1, nodes + 1, edges])


def choose(needed: np.ndarray) -> tuple[Shape, ...]:
    """Shapes that hold all these batches, from small to large."""
    needed = needed[np.argsort((needed / np.maximum(needed.mean(0), 1))[:, 1:].sum(1))]
    # Candidate i holds the batches up to i.
    candidates = -(-np.maximum.accumulate(needed[:, 1:]) // _MULTIPLE) * _MULTIPLE
    options = np.unique(np.linspace(0, len(needed) - 1, 200).astype(int))

    def padding(chosen: Sequence[int]) -> np.ndarray:
        padded = np.diff([-1, *sorted(chosen)]) @ candidates[sorted(chosen)]
        return (padded - needed[:, 1:].sum(0)) / np.maximum(padded, 1)

    chosen = [len(needed) - 1]
    while len(chosen) < _MOST_SHAPES and padding(chosen).max() > _FAIR_PADDING:
        chosen.append(min(options, key=lambda option: padding([*chosen, option]).sum()))
    graphs = int(needed[:, 0].max())
    return tuple(sorted({Shape(graphs, *candidates[option].tolist()) for option in chosen}))


def part_of(whole: Shape, parts: int, slack: float = _SLACK) -> Shape:
    """The shape of each of so many parts of a batch."""
    sizes = (_MULTIPLE * math.ceil(size * slack / parts / _MULTIPLE) for size in whole[1:])
    return Shape(-(-(whole.graphs - 1) // parts) + 1, *map(min, sizes, whole[1:]))


def divided(
    sizes: np.ndarray, batches: np.ndarray, whole: Shape, parts: int
) -> tuple[list[np.ndarray], Shape]:
    """Each batch dealt to and fro into parts, the largest graphs first; and their shape."""
    if parts == 1:
        return [batches], whole
    loads = np.where(batches < 0, -1, sizes[batches].sum(2))
    ranked = np.take_along_axis(batches, np.argsort(-loads, 1, kind="stable"), 1)
    rounds, seats = np.divmod(np.arange(batches.shape[1]), parts)
    seats = np.where(rounds % 2, parts - 1 - seats, seats)
    found, slack = [ranked[:, seats == part] for part in range(parts)], _SLACK
    while (np.vstack([needs(sizes, part) for part in found]) > part_of(whole, parts, slack)).any():
        slack *= 2
    return found, part_of(whole, parts, slack)


def smallest_fitting(shapes: Sequence[Shape], needed: np.ndarray) -> np.ndarray:
    """For each batch its place in `shapes`, or their number if none holds it."""
    return (needed[:, None] > np.array(shapes)[None]).any(2).sum(1)
