"""Decoders, the variational encoder, and what each score of triples can learn."""

import functools
import itertools

import jax
import numpy as np
import optax
import pytest

from tests.graphs import NODES, assert_close, awkward_graph, random_weights
from zoo import Pairs, ops
from zoo.configs import CONFIGS, FRAMEWORKS, GAEConfig, VGAEConfig
from zoo.twins import make_twin

each_framework = pytest.mark.parametrize("framework", FRAMEWORKS)
PAIRS = Pairs(*np.indices((NODES, NODES)).reshape(2, -1), np.arange(NODES**2) % 2)


def run(config, framework, key=None):
    twin = make_twin(config, framework)
    params, state = twin.from_weights(weights := random_weights(twin))
    output, _ = jax.jit(twin.apply)(params, state, awkward_graph(), None, key, pairs=PAIRS)
    assert_close(twin.decode(params, output.embeddings, PAIRS), output.logits, 1e-5)
    return weights["params"], jax.device_get(output)


@each_framework
@pytest.mark.parametrize(
    ("decoder", "symmetric"), [("dot", True), ("mlp", False), ("mlp", True), ("distmult", True)]
)
def test_decoders(framework, decoder, symmetric):
    w, output = run(
        GAEConfig(in_features=5, relations=2, decoder=decoder, symmetric=symmetric), framework
    )
    w, a, b = w.get("decoder"), output.embeddings[PAIRS.senders], output.embeddings[PAIRS.receivers]

    def mlp(first, second):
        kernel = np.vstack([w["sender"]["kernel"], w["receiver"]["kernel"]])
        inner = np.maximum(np.hstack([first, second]) @ kernel + w["sender"]["bias"], 0)
        return inner @ w["last"]["kernel"] + w["last"]["bias"]

    if decoder == "mlp":
        expected = (mlp(a, b) + mlp(b, a)) / 2 if symmetric else mlp(a, b)
    else:
        expected = (a * b * (w["relations"][PAIRS.relations] if w else 1)).sum(1, keepdims=True)
    assert_close(output.logits, expected, 1e-5)


@each_framework
def test_vgae_draws_around_its_means_and_pays_for_its_divergence(framework):
    config = VGAEConfig(in_features=5, embedding=200)
    (_, still), (_, drawn) = run(config, framework), run(config, framework, jax.random.key(0))
    mean, log_deviation = np.split(still.hidden[-1], 2, 1)
    divergence = -(1 + 2 * log_deviation - mean**2 - np.exp(2 * log_deviation)).sum(1) / 2
    assert_close((still.embeddings, drawn.penalty), (mean, divergence.mean() / NODES), 1e-5)
    noise = (drawn.embeddings - mean) / np.exp(log_deviation)
    assert (noise.mean(), noise.std()) == pytest.approx((0, 1), abs=0.08)


GROUPS, TOLD = 16, 12  # of three entities each: a, b and c
# The premises that hold in every group, and what follows from them.
PATTERNS = {
    "symmetry": (["a0b"], "b0a"),
    "antisymmetry": (["a0b", "b0c"], None),
    "inversion": (["a0b", "b0c"], "b1a"),
    "composition": (["a0b", "b1c"], "a2c"),
}


def facts_of(patterns, groups):
    return [
        (3 * group + "abc".index(head), int(relation), 3 * group + "abc".index(tail))
        for group, (head, relation, tail) in itertools.product(groups, filter(None, patterns))
    ]


@functools.cache
def learner(model):
    """From a mask of true triples to every triple's score, by a softmax over heads and tails."""
    config = CONFIGS[model](entities=3 * GROUPS, relations=3, hidden=16, init_range=0.5)
    twin, optimiser = make_twin(config, "linen"), optax.adamw(0.03, weight_decay=0.1)
    heads, relations = np.indices((3 * GROUPS, 3)).reshape(2, -1)

    def scores(params):
        output, _ = twin.apply(params, {}, None, pairs=Pairs(heads, heads, relations))
        queries = ops.query(model, output.embeddings[heads], output.relations[relations])
        return ops.score_all(model, queries, output.embeddings).reshape(3 * GROUPS, 3, -1)

    @jax.jit
    def learn(true):
        def loss(params):
            return -sum(jax.nn.log_softmax(scores(params), axis).sum(where=true) for axis in (0, 2))

        def step(carry, _):
            updates, state = optimiser.update(jax.grad(loss)(carry[0]), *carry[::-1])
            return (optax.apply_updates(carry[0], updates), state), None

        params, _ = twin.init(jax.random.key(0))
        return scores(jax.lax.scan(step, (params, optimiser.init(params)), length=400)[0][0])

    return learn


@pytest.mark.parametrize(
    ("model", "can", "cannot"),
    [
        ("transe", {"antisymmetry", "inversion", "composition"}, {"symmetry"}),
        ("rotate", set(PATTERNS), set()),
        # The two products also come close on this composition, but nothing in them assures it.
        ("complex", {"symmetry", "antisymmetry", "inversion"}, set()),
        ("distmult", {"symmetry"}, {"antisymmetry", "inversion"}),
    ],
)
def test_which_patterns_each_score_learns(model, can, cannot):
    """Learned: every premise, and every conclusion, told or not, is best by head and by tail."""
    shares = {}
    for name, (premises, conclusion) in PATTERNS.items():
        true = np.zeros((3 * GROUPS, 3, 3 * GROUPS), bool)
        told = facts_of(premises, range(GROUPS)) + facts_of([conclusion], range(TOLD))
        true[tuple(np.transpose(told))] = True
        heads, relations, tails = np.transpose(facts_of([*premises, conclusion], range(GROUPS)))
        scores = np.asarray(learner(model)(true))
        rivals = np.hstack([scores[heads, relations], scores[:, relations, tails].T])
        shares[name] = np.mean((rivals >= scores[heads, relations, tails, None]).sum(1) == 2)
    assert {name for name in can | cannot if shares[name] == 1} == can, shares
