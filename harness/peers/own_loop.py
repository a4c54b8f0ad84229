"""The library alone: a user's own jitted step, on a GraphsTuple whose edges are in no order."""

import functools
from typing import Any

import jax
import numpy as np
import optax

from harness import environment
from harness.peers.contender import Contender
from harness.peers.ours import facts_of, graph_of
from harness.peers.workloads import LR, Arrays, Workload
from zoo import ops
from zoo.twins import make_twin


def build(workload: Workload, arrays: Arrays, style: str) -> Contender:
    environment.keep_compiled_programs()
    order = np.random.default_rng(0).permutation(len(arrays.senders))
    graph = graph_of(
        arrays._replace(senders=arrays.senders[order], receivers=arrays.receivers[order])
    )
    graph = graph._replace(nodes=ops.compress(graph.nodes))
    data = jax.device_put((graph, arrays.train, arrays.labels[arrays.train]))
    twin, optimiser = make_twin(workload.config(arrays), style), optax.adam(LR)

    @functools.partial(jax.jit, donate_argnums=0)
    def step(carry: Any, graph: Any, train: jax.Array, labels: jax.Array) -> Any:
        params, state, moments, key = carry
        key, next_key = jax.random.split(key)

        def loss_of(params: Any) -> Any:
            output, new_state = twin.apply(params, state, graph, key=key)
            losses = optax.softmax_cross_entropy_with_integer_labels(output.logits[train], labels)
            return losses.mean(), new_state

        gradients, state = jax.grad(loss_of, has_aux=True)(params)
        updates, moments = optimiser.update(gradients, moments)
        return optax.apply_updates(params, updates), state, moments, next_key

    params, state = jax.jit(twin.init)(jax.random.key(0))
    carry = (params, state, optimiser.init(params), jax.random.key(1))

    def run(count: int) -> None:
        nonlocal carry
        for _ in range(count):
            carry = step(carry, *data)
        jax.block_until_ready(carry)

    return Contender(run, facts_of(twin))
