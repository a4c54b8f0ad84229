import functools
import types

import jax
import numpy as np
import pytest

from harness.recipes import setting_names
from harness.studies.agreement import agree, toy_for
from tests.graphs import VARIANTS, assert_close
from tests.tiers import sampling
from tests.untrained import pairs_of, untrained
from zoo import ops
from zoo.configs import CONFIGS, FRAMEWORKS
from zoo.equinox import gcn, layers, stack


@pytest.mark.parametrize("name", VARIANTS)
@pytest.mark.slow
def test_the_twins_give_the_same_outputs_in_training(name):
    model, variant = VARIANTS[name]
    dataset, key = toy_for(model, variant), jax.random.key(0, impl="philox4x32")
    dropout = {"dropout": 0.3} if "dropout" in setting_names(model, "node") else {}

    def outputs(framework):
        net = untrained(model, dataset, framework, **dropout | variant)
        apply = jax.jit(functools.partial(net.twin.apply, **pairs_of(dataset)[1]))
        output, state = apply(net.params, net.state, net.prepare(dataset.graph), None, key)
        return output.logits, output.penalty, net.twin.to_weights(net.params, state)

    first, second = map(outputs, FRAMEWORKS)
    assert np.isfinite(first[0]).all()
    assert_close(first, second, 1e-5)


@sampling(CONFIGS, "gcn", "topk", "vgae", "rotate")
def test_the_twins_agree(name):
    verdict = agree(name)
    assert verdict["ok"], verdict


def ops_with(**changes):
    return types.SimpleNamespace(**vars(ops) | changes)


def reversed_edges(graph, *rest):
    return ops.propagate(graph._replace(senders=graph.receivers, receivers=graph.senders), *rest)


def without_gradient(*arguments):
    return jax.lax.stop_gradient(ops.propagate(*arguments))


def slightly_off(*arguments):
    return ops.dropout(*arguments) * (1 + 3e-7)


@pytest.mark.parametrize(
    ("module", "name", "broken", "failing"),
    [
        (gcn, "ops", ops_with(propagate=reversed_edges), {"outputs", "gradients", "training"}),
        (gcn, "ops", ops_with(propagate=without_gradient), {"gradients", "training"}),
        (stack, "ops", ops_with(dropout=slightly_off), {"training"}),
        (layers, "glorot_uniform", jax.nn.initializers.he_uniform, {"initialisation"}),
        (gcn, "new_bias", lambda *_: None, {"The weights do not fit the model"}),
    ],
)
def test_a_twin_broken_on_purpose_fails(cli, monkeypatch, module, name, broken, failing):
    monkeypatch.setattr(module, name, broken)
    ran = cli("agree gcn --json")
    (verdict,) = ran.json
    assert (ran.status, verdict["ok"]) == (1, False)
    assert {part.split(":")[0] for part in verdict["worst"].split("; ") if ":" in part} == failing
