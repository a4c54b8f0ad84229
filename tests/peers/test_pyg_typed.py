"""R-GCN, HGT, HAN and the auto-encoders against PyTorch Geometric, with copied weights."""

import jax
import numpy as np
import pytest

import zoo
from tests.graphs import assert_close, awkward_graph, random_weights
from tests.models.test_typed import GRAPH, RAW, run
from zoo.configs import VGAEConfig
from zoo.data.typed import edges_of
from zoo.twins import make_twin

torch = pytest.importorskip("torch")
geometric = pytest.importorskip("torch_geometric")
pyg = geometric.nn
pytestmark = pytest.mark.usefixtures("x64")


def loaded(peer, weights):
    peer.double().eval().load_state_dict({k: torch.tensor(np.array(v)) for k, v in weights.items()})
    return peer.requires_grad_(False)


def index_of(graph):
    return torch.tensor(np.stack([graph.senders, graph.receivers])).long()


def edges_by_relation(graph):
    return {
        tuple(r): torch.tensor(edges_of(graph, r).T.copy()).long() for r in graph.globals.relations
    }


@pytest.mark.parametrize("options", [{}, {"bases": 2}, {"blocks": 2}])
def test_rgcn(options):
    w, found = run("RGCNConv", GRAPH, **options)
    kernel = w["kernel"].transpose(1, 2, 0, 3)
    weights = {
        "weight": kernel if "blocks" in options else kernel[:, 0],
        "root": w["root"]["kernel"],
        "bias": w["root"]["bias"],
    }
    weights |= {"comp": w["mixture"]} if "bases" in options else {}
    peer = loaded(pyg.RGCNConv(8, 4, 6, **{f"num_{k}": v for k, v in options.items()}), weights)
    assert_close(
        found.nodes,
        peer(torch.tensor(GRAPH.nodes), index_of(GRAPH), torch.tensor(GRAPH.edges).long()),
    )


def test_hgt():
    (w, found), schema = run("HGTConv", GRAPH, use_norm=False), GRAPH.globals
    weights = {f"p_rel.{'__'.join(r)}": w["prior"][None, n] for n, r in enumerate(schema.relations)}
    for name, matrices in zip("kv", w["matrices"], strict=True):
        weights[f"{name}_rel.weight"] = matrices.swapaxes(0, 1).reshape(-1, 4, 4)
    for n, name in enumerate(schema.types):
        for theirs, ours in (("kqv", ("key", "query", "value")), ("out", ("merge",))):
            weights[f"{theirs}_lin.lins.{name}.weight"] = np.hstack(
                [w[m]["kernel"][n] for m in ours]
            ).T
            weights[f"{theirs}_lin.lins.{name}.bias"] = np.hstack([w[m]["bias"][n] for m in ours])
        weights[f"skip.{name}"] = w["skip"][n]
    edges = edges_by_relation(GRAPH)
    peer = loaded(pyg.HGTConv(8, 8, (schema.types, list(edges)), heads=2), weights)
    out = peer(
        {name: torch.tensor(GRAPH.nodes[schema.nodes(name)]) for name in schema.types}, edges
    )
    assert_close(found.nodes, torch.cat([out[name] for name in schema.types]))


def test_han_is_a_gat_on_each_of_the_graphs_that_add_metapaths_builds():
    data = geometric.data.HeteroData()
    for name, count in zip(RAW.globals.types, RAW.globals.counts, strict=True):
        data[name].num_nodes = count
    for relation, index in edges_by_relation(RAW).items():
        data[relation].edge_index = index
    paths = ["author-paper-author", "author-paper-venue-paper-author"]
    steps = [list(zip(types := path.split("-"), types[1:], strict=False)) for path in paths]
    data, graph = geometric.transforms.AddMetaPaths(steps)(data), zoo.metapath_graph(RAW, paths)
    w, found = run("HANConv", graph, metapaths=2)

    def gat(n):
        own = slice(8 * n, 8 * n + 8)
        weights = {"att_src": w["attention"][None, 0, n], "att_dst": w["attention"][None, 1, n]}
        weights |= {"lin.weight": w["project"]["kernel"][:, own].T, "bias": w["bias"][own]}
        peer = loaded(pyg.GATConv(4, 4, heads=2), weights)
        return peer(torch.tensor(graph.nodes["author"]), data[f"metapath_{n}"].edge_index)

    semantic = {"weight": w["semantic"]["kernel"].T, "bias": w["semantic"]["bias"]}
    z, linear = (
        torch.nn.functional.elu(torch.stack([gat(0), gat(1)])),
        loaded(torch.nn.Linear(8, 5), semantic),
    )
    out, _ = pyg.conv.han_conv.group(list(z), torch.tensor(w["query"]["kernel"].T), linear)
    assert_close(found.nodes, out)


def test_vgae():
    twin, graph = make_twin(VGAEConfig(in_features=5), "linen"), awkward_graph(dtype=float)
    output, _ = jax.jit(twin.apply)(*twin.from_weights(random_weights(twin, dtype=float)), graph)
    (mean, log_deviation), peer = (
        torch.tensor(np.array(output.hidden[-1])).chunk(2, 1),
        pyg.VGAE(torch.nn.Identity()),
    )
    expected = (
        peer.decode(mean, index_of(graph), sigmoid=False),
        peer.kl_loss(mean, log_deviation) / len(mean),
    )
    assert_close((output.logits[:, 0], output.penalty), expected)
