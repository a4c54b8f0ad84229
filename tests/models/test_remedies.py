"""The stack's remedies for depth: each one's formula, and all of them together."""

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest

from tests.graphs import NODES, assert_close, awkward_graph, make_graph, random_weights
from tests.models.test_layers import GRAPH, LOOPED, X
from tests.models.test_spatial import normalised, whole
from tests.tiers import sampling
from zoo import ops
from zoo.configs import CONFIGS, FRAMEWORKS, GCNConfig, StackConfig
from zoo.twins import make_twin

SIZES = {"in_features": 5, "out_features": 3, "hidden": 8}
KEY = jax.random.key(0, impl="philox4x32")


def test_a_block_with_both_skips_and_layer_norm(x64):
    options = {"encoder": True, "head": True, "residual": True, "linear_skip": True}
    out, w = whole(GCNConfig(**SIZES, **options, layers=1, norm="layer"))
    h = np.maximum(X @ w["encoder/kernel"] + w["encoder/bias"], 0)
    z = normalised(LOOPED) @ h @ w["blocks_0/conv/project/kernel"] + w["blocks_0/conv/bias"]
    z += h @ w["blocks_0/skip/kernel"]
    z = (z - z.mean(1, keepdims=True)) / np.sqrt(z.var(1, keepdims=True) + 1e-5)
    z = z * w["blocks_0/norm/scale"] + w["blocks_0/norm/bias"]
    assert_close(out.hidden[0], h + np.maximum(z, 0))


@pytest.mark.parametrize("jumping", ["concat", "max"])
def test_the_head_reads_every_layer_of_a_scan(jumping, x64):
    out, w = whole(GCNConfig(**SIZES, layers=6, jumping=jumping))
    read = np.hstack(out.hidden) if jumping == "concat" else np.max(out.hidden, 0)
    assert len(out.hidden) == 6
    assert_close(out.logits, read @ w["head/kernel"] + w["head/bias"])


@pytest.mark.parametrize("mode", ["pn", "si", "scs"])
def test_pair_norm_works_within_each_graph(mode, x64):
    def formula(x):
        centred = x - x.mean(0)
        squares = ((x if mode == "scs" else centred) ** 2).sum(1, keepdims=True)
        root = np.sqrt(1e-6 + (squares.mean() if mode == "pn" else squares))
        return 2 * x / root - x.mean(0) if mode == "scs" else 2 * centred / root

    graphs = [GRAPH, awkward_graph(1, n_nodes=5, dtype=float)]
    batch = jraph.batch_np(graphs)
    expected = np.vstack([formula(graph.nodes) for graph in graphs])
    assert_close(ops.pair_norm(batch, batch.nodes, mode=mode, scale=2), expected)


@pytest.mark.parametrize("directed", [False, True])
def test_drop_edge_takes_both_directions_together_and_spares_loops(directed):
    senders, receivers = np.indices((200, 200)).reshape(2, -1)
    graph = make_graph(senders, receivers, np.zeros((200, 1)))
    kept = np.reshape(ops.drop_edges(graph, 0.3, KEY, directed=directed).edge_weight, (200, 200))
    assert kept.diagonal().all()
    assert np.unique(kept).tolist() == [0, 1]
    assert kept.mean() == pytest.approx(0.7, abs=0.015)
    assert (kept != kept.T).mean() == pytest.approx(2 * 0.3 * 0.7 * directed, abs=0.015 * directed)


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize("layerwise", [False, True])
def test_drop_edge_renormalises_once_or_for_each_layer(layerwise, framework, x64):
    """With identities for features and weights, the hidden layers are Â₁, Â₂Â₁, and so on."""
    sizes = dict.fromkeys(("in_features", "hidden", "out_features"), NODES)
    options = {"layers": 5, "dropout": 0, "drop_edge": 0.5, "drop_edge_layerwise": layerwise}
    twin = make_twin(GCNConfig(**sizes, **options), framework)
    weights = jax.tree.map_with_path(
        lambda path, w: 0 * w + (np.eye(NODES) if path[-1].key == "kernel" else 0),
        random_weights(twin, dtype=float),
    )
    star = make_graph([0] * 8 + [*range(1, 9)], [*range(1, 9)] + [0] * 8, np.eye(NODES))
    hidden = jax.jit(twin.apply)(*twin.from_weights(weights), star, None, KEY)[0].hidden
    first = np.asarray(hidden[0])
    assert NODES < np.count_nonzero(first) < NODES + 16
    assert_close(first, normalised(1.0 * (first > 0)))
    steps = [np.allclose(first @ hidden[layer], hidden[layer + 1]) for layer in range(4)]
    assert steps == [not layerwise] * 4


@sampling(
    [n for n, config in CONFIGS.items() if config.__base__ is StackConfig], "gcn", "gat", "gin"
)
def test_all_remedies_combine_with_every_convolution(name):
    """The twins give the same gradients, and these reach every part of the stack."""
    remedies = {"residual": True, "linear_skip": True, "jumping": "max", "norm": "batch"}
    remedies |= {"pairnorm": "scs", "drop_edge": 0.2, "drop_edge_layerwise": True}
    config = CONFIGS[name](**SIZES, **remedies, edge_features=2, layers=4, unroll=3, encoder=True)
    twins = [make_twin(config, framework) for framework in FRAMEWORKS]

    def gradients(twin):
        params, state = twin.from_weights(random_weights(twins[0]))

        def loss(params):
            return jnp.sin(twin.apply(params, state, awkward_graph(), None, KEY)[0].logits).sum()

        return twin.to_weights(jax.jit(jax.grad(loss))(params))["params"]

    first, second = map(gradients, twins)
    assert_close(first, second, 1e-5)
    assert all(any(leaf.any() for leaf in jax.tree.leaves(part)) for part in first.values())
