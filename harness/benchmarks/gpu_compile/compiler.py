"""Compiles for an H100 without a GPU or driver. It needs the `gpu-compile` extra."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
from jax._src import xla_bridge  # the public topology API takes no GPU description

from harness.runtime.compilation import GPU_OPTIONS

GPU_NAME = "NVIDIA H100 80GB HBM3"
# A GpuTargetConfigProto, with the values that the driver reports for this GPU.
_TARGET_CONFIG = f"""
platform_name: "CUDA"
device_description_str: "{GPU_NAME}"
dnn_version_info {{ major: 9 minor: 12 }}
runtime_version {{ major: 13 }}
gpu_device_info {{
  cuda_compute_capability {{ major: 9 }}
  core_count: 132
  fpus_per_core: 128
  clock_rate_ghz: 1.98
  threads_per_warp: 32
  threads_per_block_limit: 1024
  threads_per_core_limit: 2048
  registers_per_block_limit: 65536
  registers_per_core_limit: 65536
  shared_memory_per_block: 49152
  shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472
  block_dim_limit_x: 2147483647
  block_dim_limit_y: 65535
  block_dim_limit_z: 65535
  l2_cache_size: 52428800
  memory_bandwidth: 3352320000000
  device_memory_size: 84929347584
}}"""


def compile_for_h100(function: Any, arguments: Sequence[Any]) -> Any:
    """Compile a jitted function with the harness's options. The result cannot be run.

    Args:
        function: A function from `jax.jit`. Its ops use the GPU kernels if ZOO_KERNELS is 1.
        arguments: Its arguments, of which only the shapes and dtypes matter.

    Returns:
        A `jax.stages.Compiled`.
    """
    sharding = jax.sharding.SingleDeviceSharding(_get_device())

    def to_type(leaf: Any) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding)

    types = jax.tree.map(to_type, jax.eval_shape(lambda: arguments))
    return function.trace(*types).lower(lowering_platforms=("cuda",)).compile(GPU_OPTIONS)


@functools.cache
def _get_device() -> Any:
    xla_bridge.backends()  # registers the CUDA plugin
    make_topology: Any = xla_bridge._topology_factories["cuda"]
    topology = make_topology("", target_config=_TARGET_CONFIG, topology="1x1x1")
    return topology._make_compile_only_devices()[0]
