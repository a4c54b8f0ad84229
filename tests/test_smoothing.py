import tracemalloc

import numpy as np
import pytest
from hypothesis import given

from tests.graphs import NODES, assert_close, dense_adjacency, edge_lists, make_graph
from zoo import ops, smoothing

A, B = np.array([(0, 1), (0, 2), (1, 2), (2, 3), (3, 4), (3, 5), (4, 5)]).T
H = np.array([(1, 0), (0, 1), (1, 1), (-1, 0), (0, -1), (-1, -1)], float)
TRIANGLES = make_graph([*A, *B], [*B, *A], H)


@pytest.mark.parametrize(
    ("hops", "expected"),
    [
        (0, [0.81650, 3.68462, 1.20000, 1.33333, 1.92862]),
        (5, [0.30488, 0.15608, 1.19802, 1.00145, 1.17030]),
        (20, [0.03197, 0.00171, 0.99614, 1.09515, 1.72655]),
        (200, [0.00085, 0, 0, 1, 1]),
    ],
)
def test_two_joined_triangles(hops, expected, x64):
    h = ops.diffuse(TRIANGLES, H, hops)
    spread, energy, normalised, mad, effective = smoothing.measure(TRIANGLES, h).values()
    found = [spread, energy, mad, smoothing.numerical_rank(h), effective]
    assert found == pytest.approx(expected, abs=5e-6)
    assert normalised == smoothing.dirichlet_energy(TRIANGLES, h, normalised=True)
    assert effective == smoothing.effective_rank(h)


@given(ends=edge_lists())
def test_against_dense_formulas(ends):
    h, eye = np.random.default_rng(0).normal(size=(NODES, 3)), np.eye(NODES)
    h[4] = 0
    graph, used = make_graph(*ends, h), np.arange(NODES) != 4
    matrix = dense_adjacency(graph) * (1 - eye)
    looped = (matrix + matrix.T) / 2 + eye
    laplacian = eye - looped / np.sqrt(np.outer(looped.sum(1), looped.sum(1)))
    energy = np.trace(h.T @ laplacian @ h) / (h**2).sum()
    assert_close(smoothing.dirichlet_energy(graph, h, normalised=True), energy)

    units = h[used] / np.linalg.norm(h[used], axis=1, keepdims=True)
    for pairs, given_graph in ((1 - eye, None), (matrix, graph)):
        pairs = pairs[used][:, used]
        means = [
            row @ gaps / row.sum()
            for row, gaps in zip(pairs, 1 - units @ units.T, strict=True)
            if row.any()
        ]
        assert_close(smoothing.mean_average_distance(h, given_graph), np.mean(means or 0))


def test_zeros_measure_zero_and_bad_input_is_refused():
    assert {*smoothing.measure(TRIANGLES, 0 * H).values(), smoothing.numerical_rank(0 * H)} == {0}
    for h, message in ((H[1:], "6 nodes"), (H[0], "matrix"), (H + np.inf, "not finite")):
        with pytest.raises(ValueError, match=message):
            smoothing.measure(TRIANGLES, h)


def test_memory_grows_with_neither_pairs_nor_edges_times_width():
    random = np.random.default_rng(0)
    h = random.normal(size=(10_000, 32))
    graph = make_graph(*random.integers(0, len(h), (2, 200_000)), h)
    tracemalloc.start()
    smoothing.measure(graph, h)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * h.nbytes
