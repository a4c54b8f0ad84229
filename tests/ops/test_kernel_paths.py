"""Sorting, hubs, corrupt indices, `vmap` and tiles, at sizes that an interpreter can run too."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given

from tests.graphs import NODES, assert_close, awkward_graph, edge_lists, make_graph
from zoo import ops


def compute_all_gradients(edges, x):
    def run(x):
        sums = sum(ops.aggregate(edges, x, reduction) for reduction in ("sum", "mean", "max"))
        alpha = ops.edge_softmax(edges, ops.edge_dot(edges, x, x))
        alpha += ops.dynamic_attention(edges, x, x, x[0]).weights
        dropout = {"rate": 0.3, "key": jax.random.key(0)}
        sums += ops.attend(edges, x[..., 0], x[..., 1], x, **dropout)
        sums += ops.attend_dynamically(edges, x, -x, x[1], x * x, **dropout)
        return jnp.sin(sums + ops.aggregate(edges, x, "sum", alpha)).sum()

    return jax.value_and_grad(run)(x)


def make_hub_inputs():
    """Node 7 receives 150 edges and node 3 sends as many: more chunks than one step merges."""
    graph = awkward_graph(n_nodes=12, n_edges=330, features=128)
    graph.receivers[:150] = 7
    graph.senders[150:300] = 3
    return ops.adjacency_of(graph), graph.nodes.reshape(-1, 2, 64) / 8


@given(endpoints=edge_lists())
def test_index_is_a_stable_sort_by_receiver(endpoints):
    edges = ops.Adjacency.build(*endpoints, NODES, NODES)
    receivers = np.where((endpoints >= 0).all(0), endpoints[1], NODES)
    order = np.argsort(receivers, kind="stable")
    starts = np.searchsorted(receivers[order], np.arange(NODES + 1))
    assert_close(edges.by_receiver, (starts, edges.senders[order], order), 0)


def test_hubs_with_dropout_match_the_reference(x64):
    edges, x = make_hub_inputs()
    actual = jax.jit(compute_all_gradients)(edges, x.astype(float))
    with ops.use_kernels(False):
        assert_close(actual, jax.jit(compute_all_gradients)(edges, x.astype(float)))


def test_corrupt_index_is_never_dereferenced():
    """The interpreter's plugin checks every address; elsewhere a wild one would end the process."""
    graph = awkward_graph(n_edges=60, features=6)
    edges = ops.adjacency_of(graph)
    x = graph.nodes.reshape(-1, 2, 3)
    run = jax.jit(compute_all_gradients)
    random = np.random.default_rng(0)

    def corrupt(index):
        wild = random.choice([-(2**31), -1, NODES, 60, 61, 2**31 - 1], index.shape)
        return np.where(random.random(index.shape) < 0.15, wild, index).astype(np.int32)

    expected = jax.device_get(run(edges, x))
    for _ in range(3):
        jax.block_until_ready(run(jax.tree.map(corrupt, edges), x))
    assert_close(run(edges, x), expected, 0)


@pytest.mark.parametrize("axes", [(0, None), (None, 0)])
def test_vmap_does_not_copy_the_graph(axes):
    graph = awkward_graph(n_edges=37)
    edges = ops.adjacency_of(graph)
    operands = (graph.nodes, graph.edges[:, 0])
    scales = np.arange(11, dtype=np.float32)
    stacked = [
        x if axis is None else np.multiply.outer(scales, x)
        for x, axis in zip(operands, axes, strict=True)
    ]

    def run(edges, x, weights):
        return ops.aggregate(edges, x, "sum", weights)

    mapped = jax.jit(jax.vmap(run, (None, *axes)))
    assert "11x37xi32" not in mapped.lower(edges, *stacked).as_text()
    assert_close(mapped(edges, *stacked), np.multiply.outer(scales, run(edges, *operands)), 1e-6)


@pytest.mark.parametrize("sizes", [(0, 37, 0, 1, 62), (100,), (3,) * 20])
@pytest.mark.parametrize(("height", "width"), [(5, 3), (70, 66)])
def test_float32_segment_products_match_a_dense_formula(sizes, height, width):
    random = np.random.default_rng(0)
    x = random.standard_normal((sum(sizes), 2, height), np.float32)
    matrices = random.standard_normal((len(sizes), 2, height, width), np.float32)
    segment_ids = np.repeat(np.arange(len(sizes)), sizes)

    def differentiate(function):
        return jax.value_and_grad(lambda *xs: (function(*xs) ** 2).mean(), (0, 1))(x, matrices)

    actual = differentiate(lambda x, m: ops.segment_project(np.array(sizes), x, m))
    expected = differentiate(lambda x, m: jnp.einsum("nka,nkab->nkb", x, m[segment_ids]))
    assert_close(actual, expected, 1e-5)


@pytest.mark.parametrize("sizes", [(5, 0, 90, 1, 44), (140,)])
def test_float32_global_attention_with_dropout_matches_the_reference(sizes):
    random = np.random.default_rng(0)
    operands = random.standard_normal((3, sum(sizes), 2, 5), np.float32)
    graph = make_graph([], [], operands[0])._replace(n_node=np.array(sizes))
    context = ops.Context(node_mask=np.arange(sum(sizes)) < 130)

    def run(operands):
        out = ops.global_attention(graph, *operands, context, rate=0.3, key=jax.random.key(0))
        return jnp.sin(out).sum(), out

    actual = jax.grad(run, has_aux=True)(operands)
    with ops.use_kernels(False):
        assert_close(actual, jax.grad(run, has_aux=True)(operands), 1e-5)


def test_float32_projection_matches_a_matrix_product():
    random = np.random.default_rng(0)
    operands = [random.standard_normal(shape, np.float32) for shape in ((150, 37), (37, 7))]

    def differentiate(function):
        return jax.value_and_grad(lambda *xs: (function(*xs) ** 2).mean(), (0, 1))(*operands)

    assert_close(differentiate(ops.project), differentiate(jnp.matmul), 1e-5)


def test_hub_of_a_million_neighbours_is_summed_exactly():
    random = np.random.default_rng(0)
    senders = random.integers(0, 50, 1_000_300)
    receivers = np.where(np.arange(len(senders)) < 1_000_000, 7, senders[::-1])
    x = random.integers(-3, 4, (50, 1)).astype(np.float32)
    actual = jax.jit(ops.aggregate)(make_graph(senders, receivers, x), x)
    assert_close(actual[:, 0], np.bincount(receivers, x[senders, 0]), 0)
