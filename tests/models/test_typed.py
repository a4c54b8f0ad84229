"""R-GCN, HGT and HAN against dense formulas, in both frameworks."""

import functools

import equinox as eqx
import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest
import scipy.linalg
import scipy.special

import zoo
from tests.graphs import assert_close, make_graph, random_weights
from tests.typed import embedded, library, matrices, types_of
from zoo import equinox, linen, ops
from zoo.configs import CONFIGS, FRAMEWORKS, RGCNConfig
from zoo.equinox.weights import from_weights
from zoo.twins import make_twin

pytestmark = pytest.mark.usefixtures("x64")
RAW = library(dtype=float)
GRAPH, KEY = embedded(RAW), jax.random.key(0)
WEIGHTS = np.random.default_rng(0).choice([0, 0.5, 2], len(RAW.senders))
PATHS = [
    "author-paper-author",
    "paper-paper",
    "author-paper-venue-paper-author",
    "paper-venue-paper",
]
LAYERS = {
    "RGCNConv": {"features": 4, "relations": 6},
    "HGTConv": {"features": 4, "heads": 2, "node_types": 3, "relations": 6},
    "HANConv": {"features": 4, "heads": 2, "metapaths": 6, "semantic_features": 5},
}


def run(name, graph, context=None, attention=False, **changes):
    """Random weights, and what both twins give with them."""
    options, random = LAYERS[name] | changes, np.random.default_rng(0)
    layer, extra = getattr(linen, name)(**options), {"return_attention": True} if attention else {}
    shapes = jax.eval_shape(layer.init, KEY, graph)
    variables = jax.tree.map(lambda leaf: random.uniform(-1, 1, leaf.shape), shapes)
    build = eqx.nn.make_with_state(getattr(equinox, name))
    twin, _ = from_weights(
        *eqx.filter_eval_shape(build, graph.nodes.shape[1], **options, key=KEY), variables
    )
    found = jax.jit(functools.partial(layer.apply, variables, **extra))(graph, context)
    assert_close(eqx.filter_jit(twin)(graph, context, **extra), found)
    return variables["params"], found


def shares(x, axis):
    total = x.sum(axis, keepdims=True)
    return x / np.where(total == 0, 1, total)


@pytest.mark.parametrize(
    ("graph", "options"),
    [
        (GRAPH, {}),
        (GRAPH, {"blocks": 2, "mean_over": "node"}),
        (GRAPH, {"bases": 2}),
        (RAW, {"bases": 3}),
    ],
)
def test_rgcn(graph, options):
    w, found = run("RGCNConv", graph, ops.Context(edge_weight=WEIGHTS), **options)
    each = np.array(
        [scipy.linalg.block_diag(*blocks) for blocks in w["kernel"].transpose(1, 2, 0, 3)]
    )
    each = np.einsum("rk,kio->rio", w["mixture"], each) if "bases" in options else each
    x, means = (
        ops.dense(graph.nodes),
        shares(matrices(graph, WEIGHTS), (0, 2) if "mean_over" in options else 2),
    )
    expected = (
        np.einsum("rij,ja,rab->ib", means, x, each)
        + x @ w["root"]["kernel"]
        + w["root"]["bias"][None]
    )
    assert_close(found.nodes, expected)


@pytest.mark.parametrize("graph", [GRAPH, RAW])
def test_hgt_takes_one_softmax_across_relations(graph):
    w, (found, attention) = run("HGTConv", graph, ops.Context(edge_weight=WEIGHTS), attention=True)
    types, x = types_of(graph), np.asarray(ops.dense(graph.nodes))

    def typed(name, rows):
        return np.einsum("na,nab->nb", rows, w[name]["kernel"][types]) + w[name]["bias"][types]

    q, k, v = (typed(name, x).reshape(-1, 2, 4) for name in ("query", "key", "value"))
    logits = np.einsum("jha,rhab,ihb,rh->rijh", k, w["matrices"][0], q, w["prior"]) / 2
    alpha = shares(matrices(graph, WEIGHTS)[..., None] * np.exp(logits), (0, 2))
    m = np.einsum("rijh,jha,rhab->ihb", alpha, v, w["matrices"][1]).reshape(-1, 8)
    out = typed("merge", m * scipy.special.ndtr(m))
    if graph is GRAPH:
        gate = scipy.special.expit(w["skip"])[types]
        out = gate * out + (1 - gate) * x
    out = (out - out.mean(1, keepdims=True)) / np.sqrt(out.var(1, keepdims=True) + 1e-5)
    assert_close(found.nodes, out * w["scale"][types] + w["bias"][types])
    assert_close(
        attention,
        (graph.senders, graph.receivers, alpha[graph.edges, graph.receivers, graph.senders]),
    )


def test_han_and_its_two_levels_of_attention():
    graph = zoo.metapath_graph(RAW, PATHS)
    w, (found, attention) = run("HANConv", graph, attention=True, metapaths=4)
    types, size = types_of(graph), graph.nodes.shape[0]
    z = np.asarray(ops.dense(graph.nodes) @ w["project"]["kernel"]).reshape(size, 4, 2, 4)
    sent, received = np.einsum("nphf,sphf->spnh", z, w["attention"])
    scores, linked = sent[:, None] + received[:, :, None], np.maximum(matrices(graph), np.eye(size))
    alpha = shares(linked[..., None] * np.exp(np.maximum(scores, 0.2 * scores)), 2)
    z = np.einsum("pijh,jphf->iphf", alpha, z).reshape(size, 4, 8) + w["bias"].reshape(4, 8)
    z = np.where(z > 0, z, np.expm1(z))
    votes = (
        np.tanh(z @ w["semantic"]["kernel"] + w["semantic"]["bias"]) @ w["query"]["kernel"][:, 0]
    )
    means = np.array([votes[types == own].mean(0) for own in (0, 1)])
    beta = shares(np.exp(means) * [[1, 0, 1, 0], [0, 1, 0, 1]], 1)[types]
    assert_close(found.nodes, np.einsum("ip,ipf->if", beta, z))

    seen, semantic = np.zeros_like(alpha), attention.semantic
    np.add.at(
        seen, (attention.metapaths, attention.receivers, attention.senders), attention.weights
    )
    assert_close(
        (seen, semantic.weights[:, 0]), (alpha, beta[semantic.receivers, semantic.senders])
    )


@pytest.mark.parametrize("name", LAYERS)
def test_typed_graphs_can_be_batched_and_padded(name):
    other = embedded(library(1), seed=1)
    batch = jraph.pad_with_graphs(jraph.batch_np([other, GRAPH]), 60, 200, 4)
    _, together = run(name, batch, ops.Context(node_mask=jraph.get_node_padding_mask(batch)))
    assert_close(together.nodes[16:32], run(name, GRAPH)[1].nodes)


def test_a_graph_that_does_not_fit_the_layer_is_refused():
    for graph, message in (
        (GRAPH._replace(edges=None), "must be integers"),
        (embedded(library(reverse=False)), "has 6 relations, but the schema 3"),
        (GRAPH._replace(nodes=np.ones((17, 8))), "17 nodes, but its schema 16"),
    ):
        with pytest.raises(ValueError, match=message):
            run("RGCNConv", graph)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_rgcn_is_no_longer_a_program_with_many_relations_and_gives_no_edge_a_matrix(framework):
    def program(relations):
        sizes = {"in_features": 24, "out_features": 24, "layers": 1, "relations": relations}
        twin, ends = make_twin(RGCNConfig(**sizes), framework), np.zeros((3, 5000), np.int32)
        graph = make_graph(*ends[:2], np.ones((1000, 24)), ends[2])
        gradient = jax.grad(lambda *arguments: twin.apply(*arguments)[0].logits.sum())
        return jax.jit(gradient).lower(*jax.eval_shape(twin.init, KEY), graph).as_text()

    few, many = program(6), program(474)
    assert few.count("\n") == many.count("\n")
    assert "5000x24x24" not in many and "5000x1x24x24" not in many


@pytest.mark.parametrize("name", ["mlp", "gcn", "sage", "gat", "gin", "dcnn"])
def test_a_model_without_types_reads_the_tables_as_one_block_diagonal_matrix(name):
    twin = make_twin(CONFIGS[name](in_features=13, out_features=3, hidden=8), "linen")
    apply = jax.jit(functools.partial(twin.apply, *twin.from_weights(random_weights(twin))))
    flat = RAW._replace(nodes=jnp.asarray(ops.dense(RAW.nodes)), globals=None)
    assert_close(apply(RAW)[0], apply(flat)[0])
