"""Scores and ranks against their formulas, on kernels and in plain JAX."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.graphs import assert_close
from zoo import ops
from zoo.data.links import known_answers

each_form = pytest.mark.parametrize("kernels", [True, False])


def complex_(x):
    return x[..., : x.shape[-1] // 2] + 1j * x[..., x.shape[-1] // 2 :]


FORMULAS = {
    "transe": lambda h, r, t: -jnp.abs(h + r - t).sum(-1),
    "rotate": lambda h, r, t: -jnp.abs(complex_(h) * jnp.exp(1j * r) - complex_(t)).sum(-1),
    "complex": lambda h, r, t: (complex_(h) * complex_(r) * complex_(t).conj()).real.sum(-1),
    "distmult": lambda h, r, t: (h * r * t).sum(-1),
}


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(("kernels", "width"), [(True, 6), (True, 138), (False, 6)])
@pytest.mark.parametrize("scoring", FORMULAS)
def test_every_way_to_score_gives_the_formula_and_its_gradient(scoring, kernels, width):
    random = np.random.default_rng(0)
    heads, entities = random.normal(size=(2, 7, width))
    relations = random.normal(size=(7, width // (1 + (scoring == "rotate"))))
    candidates = random.integers(0, 7, (7, 4))

    def ours(h, r, e):
        q, back = ops.query(scoring, h, r), ops.query(scoring, e, ops.inverse_relations(scoring, r))
        rows = ops.score_rows(scoring, q, e), ops.score_rows(scoring, back, h)
        return *rows, ops.score_candidates(scoring, q, e, candidates), ops.score_all(scoring, q, e)

    def formula(h, r, e):
        table = FORMULAS[scoring](h[:, None], r[:, None], e[None])
        return table.diagonal(), table.diagonal(), jnp.take_along_axis(table, candidates, 1), table

    def run(function):
        def total(*tables):
            return sum(jnp.sin(each).sum() for each in function(*tables)), function(*tables)

        return jax.jit(jax.grad(total, (0, 1, 2), has_aux=True))(heads, relations, entities)

    with ops.use_kernels(kernels):
        assert_close(run(ours), run(formula))


@each_form
@pytest.mark.parametrize("scoring", ["transe", "rotate"])
def test_a_distance_of_zero_has_a_gradient_of_zero(scoring, kernels):
    def total(q, e):
        scores = ops.score_candidates(scoring, q, e, np.zeros((1, 1), int))
        return (
            scores + ops.score_rows(scoring, q, e)[None] + ops.cubed_moduli(scoring, q - e)[None]
        ).sum()

    with ops.use_kernels(kernels):
        assert not np.any(jax.jit(jax.grad(total, (0, 1)))(*np.ones((2, 1, 6), np.float32)))


@functools.cache
def ranked(kernels):
    return jax.jit(lambda s, a, known, c: (ops.filtered_ranks(s, a, known), ops.is_known(known, c)))


@each_form
@given(seed=st.integers(0, 10_000), levels=st.integers(1, 30))
def test_ranks_skip_known_answers_and_share_ties(kernels, seed, levels):
    random = np.random.default_rng(seed)
    scores, answers = (
        random.integers(0, levels, (6, 19)).astype(np.float32),
        random.integers(0, 19, 6),
    )
    listed = random.random((6, 19)) < random.random((6, 1)) ** 2
    listed[np.arange(6), answers] = True
    known = known_answers(*np.nonzero(listed), np.arange(6))
    known = known._replace(answers=np.resize(known.answers, listed.size))  # one compiled shape
    with ops.use_kernels(kernels):
        ranks, found = ranked(kernels)(scores, answers, known, np.indices(listed.shape)[1])
    gaps = scores - scores[np.arange(6), answers, None]
    np.testing.assert_array_equal(ranks, 1 + (~listed * (np.sign(gaps) + 1) / 2).sum(1))
    np.testing.assert_array_equal(found, listed)


@each_form
def test_constant_and_nan_scores_do_not_rank_well(kernels):
    scores = np.array(
        [[0] * 101, [np.nan] * 101, [np.nan] + [0] * 100, [9] + [np.nan] * 100], np.float32
    )
    first = np.zeros(4, int)
    with ops.use_kernels(kernels):
        ranks = ops.filtered_ranks(scores, first, known_answers(np.arange(4), first, np.arange(4)))
    assert ranks.tolist() == [51, 101, 101, 101]


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("sizes", [(0, 9000, 0, 1, 2999, 0), (6000, 0, 6000)])
def test_block_products_over_long_and_empty_segments(sizes):
    """Long enough that several chunks share a segment."""
    random, owners = np.random.default_rng(0), np.arange(len(sizes)).repeat(sizes)
    x, blocks = random.normal(size=(12_000, 2, 19)), random.normal(size=(len(sizes), 2, 19, 19))

    def run(function):
        return jax.jit(jax.value_and_grad(lambda *a: jnp.sin(function(*a)).sum(), (0, 1)))(
            x, blocks
        )

    ours = run(functools.partial(ops.segment_project, np.array(sizes)))
    assert_close(ours, run(lambda x, blocks: jnp.einsum("nka,nkab->nkb", x, blocks[owners])))
