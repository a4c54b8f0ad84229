"""Ops and models under JAX's transformations, against a loop over the reference form.

It needs two devices, so test_transformations.py runs it in a subprocess.
"""

import functools
import itertools

import equinox as eqx
import jax
import jax.numpy as jnp
import pytest
from jax.sharding import AxisType, NamedSharding, PartitionSpec

from tests.graphs import assert_close, every_config, random_weights
from tests.ops.op_cases import build_op_arguments, get_op, make_batch
from tests.tiers import exhaustive
from zoo import ops
from zoo.configs import FRAMEWORKS, GCNConfig
from zoo.twins import make_twin

AXIS = "data"
REPLICATED = PartitionSpec()
SHARDED = PartitionSpec(AXIS)
TOLERANCE = 2e-4  # float32, summed in different orders

OP_ARGUMENTS = [build_op_arguments(seed) for seed in range(2)]
CONFIGS = every_config() | every_config("graph") | every_config("link", out_features=1)
CONFIGS["scanned"] = GCNConfig(in_features=5, out_features=3, hidden=16, layers=12, norm="batch")


def make_mesh(axis_type):
    return jax.make_mesh((2,), (AXIS,), axis_types=(axis_type,))


def get_member(stacked, index):
    return jax.tree.map(lambda leaf: leaf[index], stacked)


# Each mapping turns loss(shared, member) into a function of (shared, stacked) that sums it.
def map_with_loop(loss):
    return lambda shared, stacked: sum(loss(shared, get_member(stacked, i)) for i in range(2))


def map_with_vmap(loss):
    return lambda shared, stacked: jax.vmap(loss, (None, 0))(shared, stacked).sum()


def map_with_pmap(loss):
    return lambda shared, stacked: jax.pmap(loss, in_axes=(None, 0))(shared, stacked).sum()


def map_with_shard_map(loss, axis_type=AxisType.Auto, use_vmap=False):
    def compute_local_loss(shared, shard):
        if use_vmap:
            return map_with_vmap(loss)(shared, shard)[None]
        return loss(shared, get_member(shard, 0))[None]

    mesh = make_mesh(axis_type)
    specs = {"in_specs": (REPLICATED, SHARDED), "out_specs": SHARDED}
    mapped = jax.shard_map(compute_local_loss, mesh=mesh, **specs)
    return lambda shared, stacked: mapped(shared, shard_rows(stacked, mesh)).sum()


def map_with_sharded_members(loss, axis_type):
    mesh = make_mesh(axis_type)
    return lambda shared, stacked: map_with_vmap(loss)(shared, shard_rows(stacked, mesh))


def map_with_sharded_rows(loss, axis_type):
    mesh = make_mesh(axis_type)
    return map_with_loop(lambda shared, member: loss(shared, shard_rows(member, mesh)))


def disable_kernels(loss):
    def compute_reference_loss(shared, member):
        with ops.use_kernels(False):
            return loss(shared, member)

    return compute_reference_loss


def shard_rows(tree, mesh):
    constrain = jax.reshard if mesh.explicit_axes else jax.lax.with_sharding_constraint

    def shard(leaf):
        is_divisible = leaf.ndim and len(leaf) % 2 == 0
        return constrain(leaf, NamedSharding(mesh, SHARDED if is_divisible else REPLICATED))

    return jax.tree.map(shard, tree)


MAPPINGS = {
    "vmap": map_with_vmap,
    "pmap": map_with_pmap,
    "shard_map": map_with_shard_map,
    "shard_map_of_vmap": functools.partial(map_with_shard_map, use_vmap=True),
    "shard_map_of_checkpoint": lambda loss: map_with_shard_map(jax.checkpoint(loss)),
    "shard_map_of_reference": lambda loss: map_with_shard_map(disable_kernels(loss)),
    "explicit_shard_map": functools.partial(map_with_shard_map, axis_type=AxisType.Explicit),
    "explicit_members": functools.partial(map_with_sharded_members, axis_type=AxisType.Explicit),
    "explicit_rows": functools.partial(map_with_sharded_rows, axis_type=AxisType.Explicit),
    "automatic_members": functools.partial(map_with_sharded_members, axis_type=AxisType.Auto),
    "automatic_rows": functools.partial(map_with_sharded_rows, axis_type=AxisType.Auto),
}


def apply_jvp(function):
    return lambda x: jax.jvp(function, (x,), (jax.tree.map(jnp.cos, x),))


DERIVATIVES = {
    "grad": jax.value_and_grad,
    "jvp": apply_jvp,
    "jvp_of_grad": lambda function: apply_jvp(jax.grad(function)),
}


def reduce_to_loss(outputs):
    leaves = [jnp.asarray(leaf, jnp.float32) for leaf in jax.tree.leaves(outputs)]
    return sum(jnp.sin(leaf).sum() for leaf in leaves)


def stack_members(members):
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *members)


def build_op_problem(name, layout):
    """Return a loss and its arguments. `layout` chooses the arrays that differ between members."""
    members = [eqx.filter(arguments[name], eqx.is_array) for arguments in OP_ARGUMENTS]
    static = eqx.filter(OP_ARGUMENTS[0][name], eqx.is_array, inverse=True)
    array_names = [key for key, value in members[0].items() if jax.tree.leaves(value)]
    mapped_names = array_names[:1] if layout == "first" else array_names[-1:]
    is_mapped = {key: key in mapped_names for key in members[0]}
    stacked = eqx.filter(stack_members(members), is_mapped)
    shared = eqx.filter(members[0], is_mapped, inverse=True)

    def loss(shared, member):
        return reduce_to_loss(get_op(name)(**eqx.combine(shared, member, static)))

    return loss, shared, stacked


def build_model_problem(name, framework):
    """Return a training loss, with shared parameters, and a graph and a key per member."""
    adapter = make_twin(CONFIGS[name], framework)
    params, state = adapter.from_weights(random_weights(adapter))
    members = [(make_batch(seed), jax.random.key(seed)) for seed in range(2)]

    def loss(params, member):
        output, _ = adapter.apply(params, state, member[0], None, member[1])
        return reduce_to_loss((jnp.tanh(output.logits), output.penalty))

    return loss, params, stack_members(members)


@functools.cache
def evaluate(build_problem, arguments, mapping, derivative):
    """Differentiate the summed loss by every float array. A mapping of None is the reference."""
    loss, *inputs = build_problem(*arguments)
    floats, others = eqx.partition(inputs, eqx.is_inexact_array)
    total = MAPPINGS.get(mapping, map_with_loop)(loss)

    def run(floats, others):
        return DERIVATIVES[derivative](lambda x: total(*eqx.combine(x, others)))(floats)

    mesh = make_mesh(AxisType.Explicit) if str(mapping).startswith("explicit") else None
    with ops.use_kernels(mapping is not None), jax.set_mesh(mesh):
        return jax.device_get(jax.jit(run)(floats, others))


def parametrize_crossing(names, *axes, sample):
    cases = list(itertools.product(*axes, MAPPINGS, DERIVATIVES))
    assert set(sample) <= set(cases)
    marked = [case if case in sample else exhaustive(*case) for case in cases]
    return pytest.mark.parametrize((*names, "mapping", "derivative"), marked)


@parametrize_crossing(
    ("name", "layout"),
    OP_ARGUMENTS[0],
    ("first", "last"),
    sample=[
        ("aggregate", "last", "shard_map", "jvp_of_grad"),
        ("aggregate", "first", "pmap", "grad"),
        ("aggregate", "first", "automatic_rows", "grad"),
        ("aggregate", "first", "explicit_members", "grad"),
        ("attend", "first", "shard_map_of_checkpoint", "grad"),
        ("hop_means-exact", "first", "shard_map_of_reference", "jvp"),
        ("lstm_aggregate", "first", "shard_map", "grad"),
        ("project", "first", "shard_map_of_vmap", "grad"),
    ],
)
def test_op_matches_reference(name, layout, mapping, derivative):
    expected = evaluate(build_op_problem, (name, layout), None, derivative)
    actual = evaluate(build_op_problem, (name, layout), mapping, derivative)
    assert_close(actual, expected, TOLERANCE)


@parametrize_crossing(
    ("name", "framework"),
    CONFIGS,
    FRAMEWORKS,
    sample=[
        ("gcn", "linen", "shard_map", "grad"),
        ("gcn", "linen", "explicit_rows", "grad"),
        ("sage", "equinox", "shard_map", "grad"),
    ],
)
def test_model_matches_reference(name, framework, mapping, derivative):
    expected = evaluate(build_model_problem, (name, framework), None, derivative)
    actual = evaluate(build_model_problem, (name, framework), mapping, derivative)
    assert_close(actual, expected, TOLERANCE)
