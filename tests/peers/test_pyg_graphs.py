"""Readouts, pooling and layers on edge features against PyTorch Geometric's, in float64."""

import equinox as eqx
import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest

from tests.graphs import assert_close, dense_adjacency, many_graphs
from zoo import equinox, linen, ops
from zoo.equinox import weights as equinox_weights
from zoo.weights import flatten

torch = pytest.importorskip("torch")
pyg = pytest.importorskip("torch_geometric").nn

GRAPH = jax.tree.map(
    lambda x: x.astype(float) if x.dtype == np.float32 else x, jraph.batch_np(many_graphs())
)
INDEX = torch.tensor(np.stack([GRAPH.senders, GRAPH.receivers])).long()
EDGES, OWNERS = torch.tensor(GRAPH.edges), torch.tensor(np.arange(5).repeat(GRAPH.n_node))
pytestmark = pytest.mark.usefixtures("x64")


def check(layer, make_twin, theirs, result=lambda out: out.nodes, graph=GRAPH):
    """Both twins' results and gradients against `theirs(x, weights)`, with random weights."""
    random, key = np.random.default_rng(1), jax.random.key(0)
    shapes = jax.eval_shape(lambda: layer.init(key, graph))
    variables = jax.tree.map(lambda leaf: random.uniform(-1, 1, leaf.shape), shapes)
    variables |= jax.tree.map(np.abs, {k: v for k, v in variables.items() if k != "params"})
    x = torch.tensor(graph.nodes, requires_grad=True)
    out = theirs(
        x, {path.split("/", 1)[1]: torch.tensor(w) for path, w in flatten(variables).items()}
    )
    out.sin().sum().backward()

    twin = make_twin(key=key)
    twin, state = equinox_weights.from_weights(twin, eqx.nn.State(twin), variables)
    twin = eqx.nn.inference_mode(twin)
    for apply in (
        lambda g: layer.apply(variables, g),
        lambda g: equinox.layers.threaded(twin, g, state=state)[0],
    ):

        def loss(x, apply=apply):
            found = result(apply(graph._replace(nodes=x)))
            return jnp.sin(found).sum(), found

        assert_close(jax.jit(jax.grad(loss, has_aux=True))(graph.nodes), (x.grad, out.detach()))


def given(module, **weights):
    """A module of theirs with these parameters, named with __ for a dot."""
    module.double().load_state_dict({k.replace("__", "."): w for k, w in weights.items()})
    return module


@pytest.mark.parametrize("mode", ["sum", "mean", "max", "attention", "gated"])
def test_readouts(mode):
    def theirs(x, w):
        if mode == "attention":
            return pyg.aggr.AttentionalAggregation(lambda x: x @ w["gate/kernel"])(x, OWNERS)
        if mode == "gated":
            gate, value = (x @ w[f"{n}/kernel"] + w[f"{n}/bias"] for n in ("gate", "value"))
            return pyg.global_add_pool(gate.sigmoid() * value, OWNERS)
        return getattr(pyg, f"global_{mode.replace('sum', 'add')}_pool")(x, OWNERS)

    check(
        linen.Readout(mode, 3),
        lambda key: equinox.Readout(5, mode, 3, key=key),
        theirs,
        lambda out: out,
    )


def test_gine():
    def theirs(x, w):
        conv = pyg.GINEConv(torch.nn.Linear(5, 3, bias=False), train_eps=True, edge_dim=2)
        edges = {"lin__weight": w["kernel"].T, "lin__bias": w["bias"]}
        given(conv, nn__weight=w["first/kernel"].T, eps=w["epsilon"][None], **edges)
        norm = (w[f"norm/{name}"] for name in ("mean", "var", "scale", "bias"))
        h = torch.nn.functional.batch_norm(conv(x, INDEX, EDGES), *norm)
        return h.relu() @ w["second/kernel"] + w["second/bias"]

    options = {"features": 3, "learn_epsilon": True}
    check(
        linen.GINEConv(**options),
        lambda key: equinox.GINEConv(5, **options, edge_features=2, key=key),
        theirs,
    )


@pytest.mark.parametrize("edge_hidden", [0, 4])
def test_gilmer(edge_hidden):
    def theirs(x, w):
        codes = (EDGES @ w["edges/kernel"] + w["edges/bias"]).relu() if edge_hidden else EDGES
        conv = pyg.NNConv(7, 7, torch.nn.Linear(codes.shape[1], 49), root_weight=False, bias=False)
        given(
            conv, nn__weight=w["matrices"][:-1].flatten(1).T, nn__bias=w["matrices"][-1].flatten()
        )
        sides = {"ih": "input", "hh": "state"}
        maps = {f"weight_{k}": w[f"{name}/kernel"].T for k, name in sides.items()}
        cell = given(
            torch.nn.GRUCell(7, 7),
            **maps,
            **{f"bias_{k}": w[f"{name}/bias"] for k, name in sides.items()},
        )
        h = torch.nn.functional.pad(x, (0, 2))
        for _ in range(2):
            h = cell(conv(h, INDEX, codes), h)
        return h

    options = (7, 2, edge_hidden)
    check(
        linen.GilmerConv(*options),
        lambda key: equinox.GilmerConv(*options, edge_features=2, key=key),
        theirs,
    )


def test_top_k_and_the_layer_after_it():
    def theirs(x, w):
        pool = given(pyg.TopKPooling(5, 0.5), select__weight=w["vector"].T)
        h, index, _, _, kept, _ = pool(x, INDEX, batch=OWNERS)
        h = torch.cat([h, pyg.SimpleConv("mean")(h, index)], 1)
        return h.new_zeros(len(x), 10).index_put((kept,), h)

    def ours(pooled):
        graph, context = pooled
        return jnp.hstack(
            [graph.nodes, ops.aggregate(graph, graph.nodes, "mean", context.edge_weight)]
        )

    check(linen.TopKPool(0.5), lambda key: equinox.TopKPool(5, 0.5, key=key), theirs, ours)


def test_sage_with_a_sum_is_graph_conv():
    def theirs(x, w):
        maps = {"lin_rel__weight": w["neighbours/kernel"].T, "lin_root__weight": w["root/kernel"].T}
        return given(pyg.GraphConv(5, 3), lin_rel__bias=w["bias"], **maps)(x, INDEX)

    check(linen.SAGEConv(3, "sum"), lambda key: equinox.SAGEConv(5, 3, "sum", key=key), theirs)


def test_sage_on_dense_graphs():
    random = np.random.default_rng(0)
    graphs = ops.DenseGraphs.build(random.normal(size=(12, 5)), random.uniform(0, 0.5, (3, 4, 4)))

    def theirs(x, w):
        maps = {"lin_rel__weight": w["neighbours/kernel"].T, "lin_root__weight": w["root/kernel"].T}
        conv = given(pyg.DenseSAGEConv(5, 3), lin_root__bias=w["bias"], **maps)
        return conv(x.view(3, 4, 5), torch.tensor(graphs.adjacency)).flatten(0, 1)

    check(linen.SAGEConv(3), lambda key: equinox.SAGEConv(5, 3, key=key), theirs, graph=graphs)


def test_diff_pool_graph_by_graph():
    """On a batch, PyG's losses would depend on its padding."""
    logits = np.random.default_rng(0).normal(size=(len(GRAPH.nodes), 3))
    ours, losses = ops.diff_pool(GRAPH, GRAPH.nodes, logits), np.zeros(2)
    for number in range(5):
        own = OWNERS.numpy() == number
        arrays = (GRAPH.nodes[own], dense_adjacency(GRAPH)[own][:, own], logits[own])
        x, adjacency, link, entropy = pyg.dense_diff_pool(
            *map(torch.tensor, arrays), normalize=False
        )
        found = ours.graph.nodes[3 * number : 3 * number + 3], ours.graph.adjacency[number]
        assert_close(found, (x[0], adjacency[0]))
        losses += np.array([link / own.sum() ** 2, entropy]) / 5
    assert_close((ours.link, ours.entropy), tuple(losses))
