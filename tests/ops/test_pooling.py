"""Ops on whole graphs and on edge features: dense formulas, graph by graph, in both forms."""

import math

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.graphs import assert_close, awkward_graph, dense_adjacency, many_graphs, one_hot
from zoo import ops

GRAPHS = many_graphs((9, 4, 40, 2, 6))
BATCH = jraph.pad_with_graphs(jraph.batch_np(GRAPHS), 71, 190, 7)
MASK = np.arange(71) < 66
ROWS = np.split(np.arange(66), np.cumsum([len(graph.nodes) for graph in GRAPHS])[:-1])
both_forms = pytest.mark.parametrize("kernels", [True, False])
pytestmark = pytest.mark.usefixtures("x64")


def check(kernels, function, formula, *shapes):
    """Values and gradients, on random arrays of these shapes."""
    arrays = [np.random.default_rng(n).normal(size=shape) for n, shape in enumerate(shapes)]

    def with_gradients(f):
        def loss(arrays):
            return sum(jnp.sin(leaf).sum() for leaf in jax.tree.leaves(f(*arrays))), f(*arrays)

        return jax.jit(jax.grad(loss, has_aux=True))(arrays)

    with ops.use_kernels(kernels):
        assert_close(with_gradients(function), with_gradients(formula))


def test_readouts_skip_padding_and_give_empty_graphs_zeros():
    def readouts(x, scores):
        x, context = jnp.where(MASK[:, None], x, jnp.nan), ops.Context(MASK)
        plain = [ops.readout(BATCH, x, how, context) for how in ("sum", "mean", "max")]
        return [*plain, ops.attention_readout(BATCH, scores, x, context)]

    def formula(x, scores):
        each = [[f(x[rows], 0) for rows in ROWS] for f in (jnp.sum, jnp.mean, jnp.max)]
        each.append([jax.nn.softmax(scores[rows]) @ x[rows] for rows in ROWS])
        return [jnp.pad(jnp.stack(rows), ((0, 2), (0, 0))) for rows in each]

    check(True, readouts, formula, (71, 3), (71,))


@both_forms
@pytest.mark.parametrize("widths", [(1, 3), (21, 37)])
def test_segment_products(kernels, widths):
    sizes = np.array([0, 5, 0, 70, 1, 0])
    owners = one_hot(np.arange(6).repeat(sizes), 6)
    check(
        kernels,
        lambda x, y, w: (ops.segment_outer(sizes, x, y), ops.segment_project(sizes, x, w)),
        lambda x, y, w: (
            jnp.einsum("ng,na,nb->gab", owners, x, y),
            jnp.einsum("ng,na,gab->nb", owners, x, w),
        ),
        *[(76, widths[0]), (76, widths[1]), (6, *widths)],
    )


@both_forms
@given(seed=st.integers(0, 99), percent=st.sampled_from([1, 60, 100]))
def test_top_k_keeps_the_highest_and_gives_ties_to_the_first(kernels, seed, percent):
    random = np.random.default_rng(seed)
    scores, real = random.integers(-4, 4, 71).astype(float), MASK & (random.random(71) < 0.65)
    expected = np.zeros(71, bool)
    for rows in (rows[real[rows]] for rows in ROWS):
        count = math.ceil(percent * len(rows) / 100)
        expected[rows[np.argsort(-scores[rows], kind="stable")[:count]]] = True
    with ops.use_kernels(kernels):
        assert (ops.top_k(BATCH, scores, percent / 100, ops.Context(real)) == expected).all()


@both_forms
def test_two_levels_of_diff_pool_on_a_padded_weighted_batch(kernels):
    def pooled(z, logits, weights, second):
        first = ops.diff_pool(BATCH, z, logits, ops.Context(MASK, weights))
        mixed = ops.aggregate(first.graph, first.graph.nodes, "mean")
        then = ops.diff_pool(first.graph, mixed, second, first.context)
        return then.graph.nodes[:10], then.graph.adjacency[:5], first[3:], then[3:]

    def level(a, z, logits):
        s = jax.nn.softmax(logits)
        losses = jnp.linalg.norm(a - s @ s.T) / len(a) ** 2, -(s * jnp.log(s)).sum() / len(a)
        return s.T @ a @ s, s.T @ z, jnp.array(losses) / 5

    def formula(z, logits, weights, second):
        whole, found = dense_adjacency(BATCH, weights[None]), []
        for number, rows in enumerate(ROWS):
            a, x, first = level(whole[rows][:, rows], z[rows], logits[rows])
            x = a @ x / jnp.maximum(a.sum(1, keepdims=True), 1)
            found.append((*level(a, x, second[4 * number : 4 * number + 4]), first))
        a, x, then, first = map(jnp.stack, zip(*found, strict=True))
        return x.reshape(10, -1), a, tuple(first.sum(0)), tuple(then.sum(0))

    check(kernels, pooled, formula, (71, 3), (71, 4), (190,), (28, 2))


@both_forms
@pytest.mark.parametrize(
    ("codes", "width", "weighted"), [(3, 5, False), (45, 70, False), (3, 5, True)]
)
def test_rectified_sum(kernels, codes, width, weighted):
    graph = awkward_graph()
    graph = graph._replace(senders=np.where(np.arange(24) == 7, -1, graph.senders))
    senders, receivers = (
        one_hot(graph.senders),
        one_hot(np.where(graph.senders < 0, -1, graph.receivers)),
    )
    sparse = np.random.default_rng(0).random((24, codes)) < 0.5

    def fused(x, e, kernel, bias, weights):
        return ops.rectified_sum(graph, x, e * sparse, kernel, bias, weights if weighted else None)

    def formula(x, e, kernel, bias, weights):
        messages = jax.nn.relu(senders @ x + e * sparse @ kernel + bias[None])
        return receivers.T @ (messages * weights[:, None] if weighted else messages)

    check(kernels, fused, formula, (9, width), (24, codes), (codes, width), (width,), (24,))


def test_matrix_messages():
    graph = awkward_graph()

    def formula(x, codes, matrices, weights):
        each = jnp.einsum("ec,cab->eab", codes, matrices[:-1]) + matrices[-1:]
        return one_hot(graph.receivers).T @ jnp.einsum(
            "e,ea,eab->eb", weights, x[graph.senders], each
        )

    check(
        True, lambda *a: ops.matrix_messages(graph, *a), formula, (9, 4), (24, 2), (3, 4, 5), (24,)
    )
