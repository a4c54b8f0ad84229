"""A layer that weighs a node against its neighbours' mean by a learned gate, written twice."""

import equinox as eqx
import flax.linen as nn
import jax
from jraph import GraphsTuple

import zoo.equinox
import zoo.linen
from zoo import ops


def mix(graph: GraphsTuple, h: jax.Array, gate: jax.Array, bias: float) -> jax.Array:
    share = jax.nn.sigmoid(gate + bias)
    return (1 - share) * h + share * ops.aggregate(graph, h, "mean")


class Gated(nn.Module):
    features: int
    bias: float = 1.0

    @nn.compact
    def __call__(self, graph: GraphsTuple) -> jax.Array:
        h = zoo.linen.Linear(self.features, name="project")(graph.nodes)
        return mix(graph, h, zoo.linen.Linear(1, name="gate")(h), self.bias)


class GatedTwin(eqx.Module):
    project: zoo.equinox.Linear
    gate: zoo.equinox.Linear
    bias: float = eqx.field(static=True)

    def __init__(
        self, in_features: int, features: int, bias: float = 1.0, *, key: jax.Array
    ) -> None:
        project_key, gate_key = jax.random.split(key)
        self.project = zoo.equinox.Linear(in_features, features, key=project_key)
        self.gate, self.bias = zoo.equinox.Linear(features, 1, key=gate_key), bias

    def __call__(self, graph: GraphsTuple) -> jax.Array:
        h = self.project(graph.nodes)
        return mix(graph, h, self.gate(h), self.bias)
