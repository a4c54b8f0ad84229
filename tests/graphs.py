"""Graphs and models for the tests."""

import jax
import jraph
import numpy as np
from hypothesis import strategies as st

from harness.recipes import level_of, variants
from zoo.configs import CONFIGS

NODES, EDGES = 9, 24  # one size, so that one compiled program serves every drawn graph


def make_graph(senders, receivers, nodes, edges=None):
    senders, receivers = (np.asarray(end, np.int32) for end in (senders, receivers))
    counts = np.array([[len(nodes)], [len(senders)]])
    return jraph.GraphsTuple(nodes, edges, receivers, senders, None, *counts)


def awkward_graph(seed=0, features=5, n_nodes=NODES, n_edges=EDGES, dtype=np.float32):
    """Directed, with a hub (1), an isolated node (0), a self-loop and a repeated edge."""
    random = np.random.default_rng(seed)
    senders, receivers = random.integers(1, n_nodes, (2, n_edges))
    receivers[:6], senders[:3] = 1, (1, 2, 2)
    nodes, edges = (
        random.normal(size=s).astype(dtype) for s in ((n_nodes, features), (n_edges, 2))
    )
    return make_graph(senders, receivers, nodes, edges)


@st.composite
def edge_lists(draw):
    """Senders and receivers. Narrow ranges make hubs, loops and repeats; -1 makes absent edges."""
    ends = (st.integers(draw(st.integers(-1, 0)), draw(st.integers(0, NODES - 1))) for _ in "sr")
    return np.array([draw(st.lists(end, min_size=EDGES, max_size=EDGES)) for end in ends], np.int32)


def one_hot(index, size=NODES):
    """edges × nodes; a row of zeros for an index out of range."""
    return 1.0 * (index[:, None] == np.arange(size)[None])


def dense_adjacency(graph, weights=1.0):
    size = len(graph.nodes)
    return one_hot(graph.receivers, size).T @ (one_hot(graph.senders, size).T * weights).T


VARIANTS = {
    "-".join([model, *map(str, variant.values())]): (model, variant)
    for model in CONFIGS
    for variant in variants(model)
}


def every_config(level="node", **settings):
    """The registry's models with each of their variants that predict at this level, by name."""
    sizes = {"in_features": 5, "out_features": 3, "edge_features": 2, "hidden": 16} | settings
    return {
        name: CONFIGS[model](**sizes | variant)
        for name, (model, variant) in VARIANTS.items()
        if level_of(model, variant) == level
    }


def random_weights(twin, seed=0, dtype=np.float32):
    """Weights with no zero bias or unit scale to hide a mistake, and with positive variances."""
    random = np.random.default_rng(seed)
    shapes = twin.to_weights(*jax.eval_shape(twin.init, jax.random.key(0)))

    def draw(path, leaf):
        low = 0.3 if path[-1].key == "var" else -0.6
        return random.uniform(low, 0.6, leaf.shape).astype(dtype)

    return jax.tree.map_with_path(draw, shapes)


def many_graphs(sizes=(9, 4, 14, 2, 6)):
    return [awkward_graph(seed, n_nodes=n + 1, n_edges=3 * n) for seed, n in enumerate(sizes)]


def assert_close(actual, expected, tolerance=1e-10):
    """Each array within `tolerance` of the expected one, relative to its size if that exceeds 1."""
    pairs = zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True)
    for a, b in ((np.asarray(a, float), np.asarray(b, float)) for a, b in pairs):
        assert a.shape == b.shape
        limit = tolerance * np.abs(b).max(initial=1)
        np.testing.assert_allclose(a, b, rtol=0, atol=limit, equal_nan=False)
