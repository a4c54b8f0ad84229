"""Global attention on batches, and the positional encodings."""

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest

from tests.graphs import assert_close, awkward_graph, dense_adjacency, make_graph
from zoo import ops

SIZES = (70, 1, 33, 150, 5)  # graphs that straddle the kernel's blocks and tiles


def batch():
    graph = jraph.batch_np([awkward_graph(n, n_nodes=max(n, 2), n_edges=3 * n + 6) for n in SIZES])
    return graph, np.arange(len(SIZES)).repeat(graph.n_node)


def undirected(pairs, n_nodes):
    a, b = np.array(pairs).T
    return make_graph([*a, *b], [*b, *a], np.zeros((n_nodes, 1)))


def with_gradient(function, operands):
    def loss(*operands):
        out = function(*operands)
        return jnp.sin(out).sum(), out

    return jax.jit(jax.grad(loss, (0, 1, 2), has_aux=True))(*operands)


@pytest.mark.parametrize("kernels", [True, False])
def test_attention_stays_within_each_graph_and_skips_padding(kernels, x64):
    (graph, owner), random = batch(), np.random.default_rng(0)
    real = (random.random(len(owner)) < 0.9) & (owner < len(SIZES) - 1)
    operands = random.normal(size=(3, len(owner), 3, 5))

    def formula(q, k, v):
        visible = (owner[:, None] == owner) & real[:, None] & real
        powers = jnp.exp(jnp.einsum("ihf,jhf->hij", q, k) / np.sqrt(5)) * visible[None]
        totals = powers.sum(2, keepdims=True)
        return jnp.einsum("hij,jhf->ihf", powers / jnp.where(totals == 0, 1, totals), v)

    def op(*heads):
        return ops.global_attention(graph, *heads, ops.Context(node_mask=real))

    with ops.use_kernels(kernels):
        assert_close(with_gradient(op, operands), with_gradient(formula, operands))


def test_attention_dropout_is_the_same_in_both_forms_and_keeps_its_rate(x64):
    graph, owner = batch()
    operands = np.random.default_rng(0).normal(size=(3, len(owner), 2, 4))

    def op(*heads):
        return ops.global_attention(graph, *heads, rate=0.3, key=jax.random.key(0))

    fused = with_gradient(op, operands)
    with ops.use_kernels(False):
        assert_close(fused, with_gradient(op, operands))
    totals = op(0 * operands[0], operands[1], 1 + 0 * operands[2])[owner == 3]
    assert totals.mean() == pytest.approx(1, abs=0.02)
    assert totals.std() == pytest.approx(np.sqrt(0.3 / 0.7 / 150), rel=0.2)


@pytest.mark.parametrize("kernels", [True, False])
def test_attention_needs_no_array_of_nodes_times_nodes(kernels):
    graph, heads = make_graph([], [], np.zeros((20_000, 1))), jnp.zeros((20_000, 4, 16))
    gradient = jax.jit(jax.grad(lambda x: ops.global_attention(graph, x, x, x).sum()))
    with ops.use_kernels(kernels):
        memory = gradient.lower(heads).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 4 * 20_000**2


def test_return_probabilities_are_the_diagonals_of_the_powers():
    graph, _ = batch()
    matrix = dense_adjacency(graph)
    moves = matrix / np.maximum(matrix.sum(1, keepdims=True), 1)
    expected = np.stack([np.linalg.matrix_power(moves, k).diagonal() for k in range(1, 6)], 1)
    assert_close(ops.return_probabilities(graph, 5), expected, 1e-6)


@pytest.mark.parametrize("length", [30, 500], ids=["dense solver", "sparse solver"])
def test_the_spectrum_of_a_path_beside_a_lone_edge(length):
    pairs = [*((i, i + 1) for i in range(length - 1)), (length, length + 1)]
    spectrum = np.asarray(ops.laplacian_spectrum(undirected(pairs, length + 2), 4))
    angles = np.pi * np.arange(4) / length
    waves = np.cos(np.outer(np.arange(length) + 0.5, angles))
    waves /= np.linalg.norm(waves, axis=0)
    assert_close(np.abs(spectrum[:length, :, 0].T @ waves), np.eye(4), 1e-5)
    assert_close(spectrum[0, :, 1], 2 - 2 * np.cos(angles), 1e-6)
    assert_close(
        np.abs(spectrum[-1]), [np.array([[0.5**0.5, 0], [0.5**0.5, 2], *[[0, 1]] * 2])], 1e-6
    )


def test_signs_flip_by_whole_eigenvectors_and_spare_the_eigenvalues():
    flipped = np.asarray(ops.flip_signs(jnp.ones((5, 40, 2)), jax.random.key(0)))
    assert (flipped == flipped[0]).all()
    assert [set(side) for side in flipped[0].T] == [{-1, 1}, {1}]


def test_encodings_of_another_size_are_refused():
    graph = awkward_graph()
    context = ops.Context(positions=ops.positions(graph, 3, 0))
    with pytest.raises(ValueError, match="takes 4 walk steps"):
        ops.positions(graph, 4, 0, context)
