"""Each op, on the kernels and in plain XLA, against a dense formula that shares no code with it."""

import functools
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given

from tests.graphs import EDGES, NODES, assert_close, awkward_graph, edge_lists, make_graph, one_hot
from zoo import ops

HEADS, FEATURES = 2, 3


def graph_of(ends):
    return make_graph([], [], np.zeros((NODES, 1)))._replace(senders=ends[0], receivers=ends[1])


def matrices(ends):
    """Which node sends, and which receives, each edge that is present."""
    sends, receives = one_hot(ends[0]), one_hot(ends[1])
    present = (sends.sum(1) * receives.sum(1))[:, None]
    return sends * present, receives * present


def ratio(top, bottom):
    return top / jnp.where(bottom == 0, 1, bottom)


def dense_softmax(receives, logits, weights=1.0):
    powers = jnp.exp(logits) * weights * receives.sum(1)[:, None]
    return ratio(powers, receives @ (receives.T @ powers))


def dense_attend(s, r, x, w, weights=1.0):
    logits = jax.nn.leaky_relu(s @ x[..., 0] + r @ x[..., 1], 0.2)
    return jnp.einsum("ei,eh,ej,jhf->ihf", r, dense_softmax(r, logits, weights), s, x)


def dense_max(s, r, x, w):
    messages = jnp.einsum("ej,jhf,e->ehf", s, x, w[:, 0])
    best = jnp.where(r.T[..., None, None] > 0, messages[None], -1e9).max(1, initial=-1e9)
    return jnp.where(r.sum(0)[:, None, None] > 0, best, 0)


def dense_diffuse(s, r, x, w, hops=1, alpha=0):
    looped = (r.T @ (s * w[:, :1])) * (1 - np.eye(NODES)) + np.eye(NODES)
    degree, z = looped.sum(1), x[:, 0]
    for _ in range(hops):
        z = (1 - alpha) * looped / jnp.sqrt(jnp.outer(degree, degree)) @ z + alpha * x[:, 0]
    return z


def dense_shells(s, r, x, w):
    within = [jnp.linalg.matrix_power(r.T @ s + np.eye(NODES), k) > 0 for k in range(4)]
    shells = 1.0 * jnp.stack([within[0], *(far & ~near for near, far in pairwise(within))], 1)
    return ratio(shells @ x[:, 0], shells.sum(2, keepdims=True))


def dense_dynamic(s, r, x, w):
    pairs = jnp.einsum("ej,jhf->ehf", s, x) + jnp.einsum("ei,ihf->ehf", r, jnp.cos(x))
    return dense_softmax(r, (jax.nn.leaky_relu(pairs, 0.2) * x[:1]).sum(-1), w[:, :1])


def dense_dynamic_attend(s, r, x, w):
    return jnp.einsum("ei,eh,ej,jhf->ihf", r, dense_dynamic(s, r, x, w * 0 + 1), s, x * x)


def dense_pair_norm(s, r, x, w):
    centred = x[:, 0] - x[:, 0].mean(0, keepdims=True)
    return 2 * centred / jnp.sqrt(1e-6 + (centred**2).sum(1, keepdims=True))


def dense_global(s, r, x, w):
    logits = jnp.einsum("ihf,jhf->hij", x, jnp.cos(x)) / np.sqrt(x.shape[2])
    return jnp.einsum("hij,jhf->ihf", jax.nn.softmax(logits), x * x)


# name: (op on (graph, x, w), formula on (sends, receives, x, w))
CASES = {
    "sum": (
        lambda g, x, w: ops.aggregate(g, x),
        lambda s, r, x, w: jnp.einsum("ei,ej,jhf->ihf", r, s, x),
    ),
    "sum by head": (
        lambda g, x, w: ops.aggregate(g, x, "sum", w),
        lambda s, r, x, w: jnp.einsum("ei,ej,eh,jhf->ihf", r, s, w, x),
    ),
    "mean": (
        lambda g, x, w: ops.aggregate(g, x[:, 0], "mean", w[:, 0]),
        lambda s, r, x, w: ratio(r.T @ (w[:, :1] * (s @ x[:, 0])), r.T @ w[:, :1]),
    ),
    "max": (lambda g, x, w: ops.aggregate(g, x, "max", w[:, 0]), dense_max),
    "edge sum": (lambda g, x, w: ops.aggregate_edges(g, w), lambda s, r, x, w: r.T @ w),
    "gather": (
        lambda g, x, w: ops.at_senders(g, x[:, 0]) - ops.at_receivers(g, x[:, 1]),
        lambda s, r, x, w: s @ x[:, 0] - r @ x[:, 1],
    ),
    "dot": (
        lambda g, x, w: ops.edge_dot(g, x, x * x),
        lambda s, r, x, w: jnp.einsum("ej,jhf,ei,ihf->eh", s, x, r, x * x),
    ),
    "softmax": (lambda g, x, w: ops.edge_softmax(g, w), lambda s, r, x, w: dense_softmax(r, w)),
    "attend": (lambda g, x, w: ops.attend(g, x[..., 0], x[..., 1], x), dense_attend),
    "weighted attend": (
        lambda g, x, w: ops.attend(g, x[..., 0], x[..., 1], x, w[:, 0]),
        lambda s, r, x, w: dense_attend(s, r, x, w, w[:, :1]),
    ),
    "propagate": (
        lambda g, x, w: ops.propagate(g, x[:, 0], ops.Context(edge_weight=w[:, 0])),
        dense_diffuse,
    ),
    "diffuse": (
        lambda g, x, w: ops.diffuse(g, x[:, 0], 4, ops.Context(edge_weight=w[:, 0]), alpha=0.2),
        functools.partial(dense_diffuse, hops=4, alpha=0.2),
    ),
    "shells": (lambda g, x, w: ops.hop_means(g, x[:, 0], 3, exact=True), dense_shells),
    "dynamic": (
        lambda g, x, w: ops.dynamic_attention(g, x, jnp.cos(x), x[0], w[:, 0]).weights.astype(
            x.dtype
        ),
        dense_dynamic,
    ),
    "dynamic attend": (
        lambda g, x, w: ops.attend_dynamically(g, x, jnp.cos(x), x[0], x * x),
        dense_dynamic_attend,
    ),
    "take rows": (
        lambda g, x, w: ops.take_rows(x, ops.adjacency_of(g).senders),
        lambda s, r, x, w: jnp.einsum("ej,jhf->ehf", s, x),
    ),
    "layer norm": (
        lambda g, x, w: ops.layer_norm(x[:, 0], x[0, 1], x[1, 1]),
        lambda s, r, x, w: jax.nn.standardize(x[:, 0], epsilon=1e-5) * x[:1, 1] + x[1:2, 1],
    ),
    "pair norm": (lambda g, x, w: ops.pair_norm(g, x[:, 0], mode="si", scale=2), dense_pair_norm),
    "global": (lambda g, x, w: ops.global_attention(g, x, jnp.cos(x), x * x), dense_global),
}
each_case = pytest.mark.parametrize("name", CASES)
each_form = pytest.mark.parametrize("kernels", [True, False], ids=["kernels", "plain"])


def op_of(name):
    return lambda ends, x, w: CASES[name][0](graph_of(ends), x, w)


def formula_of(name):
    return lambda ends, x, w: CASES[name][1](*matrices(ends), x, w)


def operands(n_edges=EDGES, seed=0, heads=HEADS, features=FEATURES):
    random = np.random.default_rng(seed)
    return random.normal(size=(NODES, heads, features)), random.uniform(0.5, 2, (n_edges, heads))


def awkward_ends(seed=0):
    graph = awkward_graph(seed)
    return np.stack([graph.senders, graph.receivers])


def gradient(function):
    return jax.grad(lambda *arguments: jnp.sin(function(*arguments)).sum(), (1, 2))


def with_gradient(function):
    return jax.jit(lambda *arguments: (function(*arguments), gradient(function)(*arguments)))


@functools.cache
def compiled(name):
    return with_gradient(op_of(name)), with_gradient(formula_of(name))


@each_form
@each_case
@given(ends=edge_lists())
def test_values_and_gradients(name, kernels, ends):
    op, formula = compiled(name)
    with jax.enable_x64(), ops.use_kernels(kernels):
        assert_close(op(ends, *operands()), formula(ends, *operands()))


@each_case
def test_no_edges(name, x64):
    arguments = (np.zeros((2, 0), np.int32), *operands(0))
    op, formula = compiled(name)
    assert_close(op(*arguments), formula(*arguments))


@each_case
def test_transformations(name, x64):
    def transformed(function):
        def run(many_ends, x, w):
            ends, xs = many_ends[0], jnp.stack([x, -x])
            second = jax.grad(
                lambda x, w: sum((g**2).sum() for g in gradient(function)(ends, x, w)), (0, 1)
            )
            mapped = jax.vmap(function, (0, 0, None))
            nested = jax.vmap(jax.vmap(function, (None, 0, None)), (None, None, 0))

            def scanned(ends, xs, w):
                return jax.lax.scan(lambda w, x: (w * 1.1, function(ends, x, w)), w, xs)[1]

            return {
                "jvp": jax.jvp(functools.partial(function, ends), (x, w), (jnp.cos(x), 1 / w)),
                "grad of grad": second(x, w),
                "grad of vmap": gradient(mapped)(many_ends, xs, w),
                "grad of nested vmap": gradient(nested)(ends, xs, jnp.stack([w, 2 * w, 1 / w])),
                "grad of scan": gradient(scanned)(ends, xs, w),
            }

        return jax.jit(run)(np.stack([awkward_ends(0), awkward_ends(1)]), *operands())

    assert_close(transformed(op_of(name)), transformed(formula_of(name)))


@each_case
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("bfloat16", 3e-2)])
def test_narrow_dtypes(name, dtype, tolerance):
    x, w = (jnp.asarray(array, dtype) for array in operands())
    value, gradients = compiled(name)[0](awkward_ends(), x, w)
    assert [array.dtype for array in (value, *gradients)] == [dtype] * 3
    with jax.enable_x64():
        expected = compiled(name)[1](awkward_ends(), *(np.asarray(a, float) for a in (x, w)))
    assert_close(value, expected[0], tolerance)
    assert_close(gradients, expected[1], 5 * tolerance)


@pytest.mark.parametrize(
    "name",
    [
        "sum by head",
        "max",
        "dot",
        "softmax",
        "attend",
        "shells",
        "dynamic",
        "dynamic attend",
        "global",
        "layer norm",
    ],
)
@pytest.mark.parametrize(("heads", "features"), [(19, 5), (2, 100), (3, 200)])
def test_rows_that_tiles_do_not_divide(name, heads, features, x64):
    arguments = (awkward_ends(), *operands(heads=heads, features=features))
    op, formula = compiled(name)
    assert_close(op(*arguments), formula(*arguments), 1e-9)


@each_case
def test_indices_far_out_of_range_are_absent_edges(name, x64):
    ends = awkward_ends().astype(np.int64)
    ends[0, :4], ends[1, 4:8] = (NODES, -(2**31), 2**31 - 1, 2**32 + 1), (NODES, -1, 2**40, -7)
    op, formula = compiled(name)
    assert_close(op(ends, *operands()), formula(ends, *operands()))


@each_form
def test_bfloat16_accumulates_in_float32(kernels):
    graph = make_graph(np.ones(1000), np.zeros(1000), jnp.ones((2, 1), jnp.bfloat16))
    with ops.use_kernels(kernels):
        assert ops.aggregate(graph, graph.nodes)[0, 0] == 1000


@each_form
def test_softmax_of_extreme_logits(kernels):
    graph = make_graph([0, 1, 2, 0, 1, 2], [0, 0, 0, 1, 1, 2], np.zeros((3, 1)))
    logits = jnp.array([1e30, -1e30, 1e30, -jnp.inf, -jnp.inf, -200])
    with ops.use_kernels(kernels):
        assert ops.edge_softmax(graph, logits).tolist() == [0.5, 0, 0.5, 0, 0, 1]
        assert np.isfinite(jax.grad(lambda z: ops.edge_softmax(graph, z)[0])(logits)).all()


@each_form
def test_nan_reaches_only_the_neighbours_and_zero_weight_hides_an_edge_from_max(kernels):
    graph = make_graph([0, 1, 1, 2], [2, 2, 0, 0], np.array([[np.nan], [-3], [-1]], np.float32))
    with ops.use_kernels(kernels):
        best = ops.aggregate(graph, graph.nodes, "max", np.array([1, 1, 1, 0], np.float32))
    np.testing.assert_array_equal(best[:, 0], [-3, 0, np.nan])


def test_fused_attention_dropout_matches_the_plain_form(x64):
    def attend(ends, x, w):
        return ops.attend(graph_of(ends), x[..., 0], x[..., 1], x, rate=0.4, key=jax.random.key(0))

    arguments = (awkward_ends(), *operands())
    fused = with_gradient(attend)(*arguments)
    with ops.use_kernels(False):
        assert_close(fused, with_gradient(attend)(*arguments))
    assert not np.allclose(fused[0], op_of("attend")(*arguments))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g: ops.aggregate(g, g.nodes[1:]), "has 9 nodes"),
        (lambda g: ops.aggregate(g, g.nodes, "sum", np.ones(3)), "has 24 edges"),
        (lambda g: ops.aggregate(g, g.nodes, "median"), "sum, mean, max"),
        (lambda g: ops.edge_dot(g, g.nodes, g.nodes[:, 1:]), "received .* to match sent"),
        (lambda g: ops.aggregate(g._replace(senders=g.senders[1:]), g.nodes), "one length"),
    ],
)
def test_mismatched_shapes_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call(awkward_graph())
