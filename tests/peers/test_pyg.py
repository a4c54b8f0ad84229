"""Layers against PyTorch Geometric's with copied weights, in float64: outputs and gradients."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.graphs import EDGES, NODES, assert_close, awkward_graph, make_graph
from zoo import equinox, linen, ops
from zoo.equinox import weights as equinox_weights
from zoo.weights import flatten

torch = pytest.importorskip("torch")
geometric = pytest.importorskip("torch_geometric")
pyg, utils = geometric.nn, geometric.utils

GRAPH = awkward_graph(dtype=float)
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, EDGES)
KEY = jax.random.key(0)
pytestmark = pytest.mark.usefixtures("x64")


def check(
    name, options, peer, copy, graph=GRAPH, weights=None, peer_graph=None, call=None, **extras
):
    """Both twins of a layer against `peer`, whose parameters `copy` gives from ours.

    `call(x, index, ours)` runs the peer, if that takes more than features and edges.
    """
    layer, random = getattr(linen, name)(**_of(linen, options)), np.random.default_rng(1)
    shapes = jax.eval_shape(lambda: layer.init(jax.random.key(0), graph, **extras))
    variables = jax.tree.map(lambda leaf: random.uniform(-1, 1, leaf.shape), shapes)
    variables |= jax.tree.map(np.abs, {k: v for k, v in variables.items() if k != "params"})
    ours = {path.split("/", 1)[1]: array for path, array in flatten(variables).items()}
    theirs = {key: torch.tensor(np.array(value)) for key, value in copy(ours).items()}
    peer.double().eval().load_state_dict(theirs)

    edges = peer_graph or graph
    x = torch.tensor(graph.nodes, requires_grad=True)
    index = torch.tensor(np.stack([edges.senders, edges.receivers])).long()
    given = [] if weights is None else [torch.tensor(weights)]
    out = call(x, index, ours) if call else peer(x, index, *given)
    out.sin().sum().backward()

    build = eqx.nn.make_with_state(getattr(equinox, name))
    twin, state = equinox_weights.from_weights(
        *build(5, **_of(equinox, options), key=jax.random.key(0)), variables
    )
    twin, context = eqx.nn.inference_mode(twin), ops.Context(edge_weight=weights)
    for apply in (
        lambda g: layer.apply(variables, g, context, **extras),
        lambda g: equinox.layers.threaded(twin, g, context, state=state, **extras)[0],
    ):

        def loss(x, apply=apply):
            nodes = apply(graph._replace(nodes=x)).nodes
            return jnp.sin(nodes).sum(), nodes

        assert_close(jax.jit(jax.grad(loss, has_aux=True))(graph.nodes), (x.grad, out.detach()))


def _of(framework, options):
    return options(framework) if callable(options) else options


def linear(theirs, w, ours, bias=None):
    bias = w.get(bias or f"{ours}/bias")
    weight = {f"{theirs}.weight": w[f"{ours}/kernel"].T}
    return weight if bias is None else weight | {f"{theirs}.bias": bias}


def batch_norm(theirs, w, ours):
    names = {"weight": "scale", "bias": "bias", "running_mean": "mean", "running_var": "var"}
    return {f"{theirs}.{key}": w[f"{ours}/{name}"] for key, name in names.items()}


@pytest.mark.parametrize("weighted", [False, True])
def test_gcn(weighted):
    # PyG keeps the weight of a loop that is there; we replace the loop.
    weights = np.where(GRAPH.senders == GRAPH.receivers, 1, WEIGHTS) if weighted else None
    copy = lambda w: linear("lin", w, "project") | {"bias": w["bias"]}  # noqa: E731
    check("GCNConv", {"features": 3}, pyg.GCNConv(5, 3), copy, weights=weights)


@pytest.mark.parametrize("concat", [True, False])
def test_gat(concat):
    def copy(w):
        sides = {"att_src": w["attention"][:1], "att_dst": w["attention"][1:]}
        return linear("lin", w, "project") | sides | {"bias": w["bias"]}

    options = {"features": 3, "heads": 2, "concat": concat}
    check("GATConv", options, pyg.GATConv(5, 3, heads=2, concat=concat), copy)


def sage_weights(w):
    own = linear("lin_r", w, "root") if "root/kernel" in w else {}
    pool = linear("lin", w, "pool") if "pool/kernel" in w else {}
    return linear("lin_l", w, "neighbours", "bias") | own | pool


def test_sage_mean_and_max():
    options = {"features": 3, "unit_length": True}
    check("SAGEConv", options, pyg.SAGEConv(5, 3, normalize=True), sage_weights)
    options = {"features": 3, "aggregator": "max", "inner_features": 5}
    check("SAGEConv", options, pyg.SAGEConv(5, 3, "max", project=True), sage_weights)


def test_sage_gcn():
    kept = GRAPH.senders != GRAPH.receivers
    ends = (np.append(end[kept], np.arange(NODES)) for end in (GRAPH.senders, GRAPH.receivers))
    peer, looped = pyg.SAGEConv(5, 3, root_weight=False), make_graph(*ends, GRAPH.nodes)
    check("SAGEConv", {"features": 3, "aggregator": "gcn"}, peer, sage_weights, peer_graph=looped)


def test_sage_lstm():
    """PyG's LSTM runs on through padding, so it is an oracle only where all degrees are equal."""

    def copy(w):
        lstm = {"weight_ih": w["lstm/project/kernel"].T, "weight_hh": w["lstm/kernel"].T}
        lstm |= {"bias_ih": w["lstm/bias"], "bias_hh": np.zeros(20)}
        return sage_weights(w) | {f"aggr_module.lstm.{key}_l0": v for key, v in lstm.items()}

    graph = make_graph(np.resize(GRAPH.senders, 3 * NODES), np.arange(NODES).repeat(3), GRAPH.nodes)
    options = {"features": 3, "aggregator": "lstm", "inner_features": 5}
    check("SAGEConv", options, pyg.SAGEConv(5, 3, "lstm"), copy, graph)


def test_gin():
    def copy(w):
        maps = linear("nn.0", w, "first") | linear("nn.3", w, "second")
        return maps | batch_norm("nn.1", w, "norm") | {"eps": [w["epsilon"]]}

    nn = torch.nn
    mlp = nn.Sequential(nn.Linear(5, 3, bias=False), nn.BatchNorm1d(3), nn.ReLU(), nn.Linear(3, 3))
    check("GINConv", {"features": 3, "learn_epsilon": True}, pyg.GINConv(mlp, train_eps=True), copy)


@pytest.mark.parametrize("aggregator", ["sum", "mean", "max"])
def test_message_passing_as_gilmers_edge_network(aggregator):
    peer = pyg.NNConv(5, 3, torch.nn.Linear(2, 15, bias=False), aggregator, False, False).double()
    kernel = peer.nn.weight.detach().numpy().T
    inputs = (GRAPH.nodes, np.stack([GRAPH.senders, GRAPH.receivers]).astype(int), GRAPH.edges)

    def message(sender, receiver, edge):
        return jnp.einsum("ei,eio->eo", sender, (edge @ kernel).reshape(-1, 5, 3))

    parts = (message, lambda h, received: received, aggregator)
    outputs = (linen.MessagePassing(*parts).apply({}, GRAPH), equinox.MessagePassing(*parts)(GRAPH))
    assert_close([out.nodes for out in outputs], [peer(*map(torch.tensor, inputs)).detach()] * 2)


def test_cheb():
    """PyG counts degrees at the sender, so it is an oracle only on an undirected graph."""
    ends = np.append(GRAPH.senders, GRAPH.receivers), np.append(GRAPH.receivers, GRAPH.senders)

    def copy(w):
        return {f"lins.{k}.weight": w[f"terms_{k}/kernel"].T for k in range(4)} | {
            "bias": w["bias"]
        }

    graph = make_graph(*ends, GRAPH.nodes)
    check("ChebConv", {"features": 3, "order": 3}, pyg.ChebConv(5, 3, K=4), copy, graph)


def test_sgc():
    copy = lambda w: linear("lin", w, "project", "bias")  # noqa: E731
    check("SGConv", {"features": 3, "hops": 4}, pyg.SGConv(5, 3, K=4), copy)


def test_appnp():
    parts = [(torch.nn.Linear(5, 3), "x -> x"), (pyg.APPNP(K=10, alpha=0.1), "x, edges -> x")]
    copy = lambda w: linear("module_0", w, "project")  # noqa: E731
    check("APPNPConv", {"features": 3}, pyg.Sequential("x, edges", parts), copy)


@pytest.mark.parametrize("shared", [True, False])
def test_gcnii(shared):
    def copy(w):  # PyG scales the two inputs before their weights; the authors do not
        halves = {"weight1": w["kernel"][:5] / 0.9, "weight2": w["kernel"][5:] / 0.1}
        return {"weight1": w["kernel"]} if shared else halves

    peer, initial = pyg.GCN2Conv(5, 0.1, 0.5, 3, shared), np.cos(GRAPH.nodes)
    call = lambda x, index, _: peer(x, torch.tensor(initial), index)  # noqa: E731
    check("GCNIIConv", {"share_weights": shared}, peer, copy, call=call, initial=initial, layer=3)


@pytest.mark.parametrize("shared", [True, False])
def test_gatv2(shared):
    def copy(w):
        maps = linear("lin_l", w, "sender") | linear("lin_r", w, "sender" if shared else "receiver")
        return maps | {"att": w["attention"][None], "bias": w["bias"]}

    options = {"heads": 2, "concat": shared, "share_weights": shared}
    check("GATv2Conv", {"features": 3, **options}, pyg.GATv2Conv(5, 3, **options), copy)


def test_nn4g():
    peer, initial = pyg.GraphConv((5, 5), 3), np.cos(GRAPH.nodes)

    def copy(w):
        return linear("lin_rel", w, "neighbours", "root/bias") | {
            "lin_root.weight": w["root/kernel"].T
        }

    def options(framework):
        return {"features": 3} | ({"initial_features": 5} if framework is equinox else {})

    call = lambda x, index, _: peer((x, torch.tensor(initial)), index)  # noqa: E731
    check("NN4GConv", options, peer, copy, call=call, initial=initial)


@pytest.mark.parametrize("aggregator", ["sum", "mean"])
def test_monet(aggregator):
    peer = pyg.GMMConv(5, 4, dim=2, kernel_size=3, aggr=aggregator)

    def copy(w):
        kernels = {"g": w["project/kernel"], "mu": w["centres"], "sigma": 1 / w["sharpness"]}
        return kernels | {"root.weight": np.zeros((4, 5)), "bias": w["bias"]}

    def call(x, index, w):
        index = utils.add_self_loops(utils.remove_self_loops(index)[0], num_nodes=NODES)[0]
        u = np.bincount(index[1])[index.numpy()[::-1].T] ** -0.5
        return peer(x, index, torch.tensor(np.tanh(u @ w["matrix"] + w["shift"])))

    check("MoNetConv", {"features": 4, "aggregator": aggregator}, peer, copy, call=call)


def test_gps():
    def options(framework):
        local = linen.GCNConv(5) if framework is linen else equinox.GCNConv(5, 5, key=KEY)
        return {"local": local, "heads": 5}

    def copy(w):
        zeros = np.zeros(5)
        maps = np.hstack([w[f"{name}/kernel"] for name in ("query", "key", "value")]).T
        return (
            linear("conv.lin", w, "local/project")
            | {"conv.bias": w["local/bias"], "attn.in_proj_weight": maps}
            | {"attn.in_proj_bias": np.hstack([w["query/bias"], zeros, zeros])}
            | linear("attn.out_proj", w, "merge")
            | linear("mlp.0", w, "expand")
            | linear("mlp.3", w, "contract")
            | {"attn.out_proj.bias": zeros, "mlp.3.bias": zeros}
            | batch_norm("norm1.module", w, "local_norm")
            | batch_norm("norm2.module", w, "global_norm")
            | batch_norm("norm3.module", w, "norm")
        )

    check("GPSConv", options, pyg.GPSConv(5, pyg.GCNConv(5, 5), heads=5), copy)


@pytest.mark.parametrize(("mode", "theirs"), [("concat", "cat"), ("max", "max"), ("lstm", "lstm")])
def test_jumping_knowledge(mode, theirs):
    states = list(np.random.default_rng(0).normal(size=(3, NODES, 4)))
    peer, params = pyg.JumpingKnowledge(theirs, 4, 3).double(), {}
    if mode == "lstm":
        w = {name: array.numpy() for name, array in peer.state_dict().items()}

        def both(name):
            return np.stack([w[f"lstm.{name}_l0{side}"].T for side in ("", "_reverse")])

        params = {
            "kernels": np.hstack([both("weight_ih"), both("weight_hh")]),
            "biases": both("bias_ih") + both("bias_hh"),
            "attention": w["att.weight"].reshape(2, 6),
        }
    ours = linen.JumpingKnowledge(mode, inner_features=6).apply({"params": params}, states)
    assert_close(ours, peer([*map(torch.tensor, states)]).detach())


def test_pair_norm():
    graph = GRAPH._replace(n_node=np.array([4, NODES - 4]))
    theirs = pyg.PairNorm(2, eps=1e-6)(torch.tensor(GRAPH.nodes), (torch.arange(NODES) > 3).long())
    assert_close(ops.pair_norm(graph, graph.nodes, scale=2), theirs)


def test_return_probabilities():
    """PyG's walks follow the edges, and ours go against them, as messages do."""
    edges = torch.tensor(np.stack([GRAPH.receivers, GRAPH.senders])).long()
    data = geometric.data.Data(edge_index=edges.unique(dim=1), num_nodes=NODES)
    theirs = geometric.transforms.AddRandomWalkPE(6)(data).random_walk_pe
    graph = make_graph(*data.edge_index.numpy()[::-1], GRAPH.nodes)
    assert_close(ops.return_probabilities(graph, 6), theirs, 1e-6)
