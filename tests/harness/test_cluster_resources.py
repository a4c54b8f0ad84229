"""The GPUs, processes and memory that a scheduler or a container allows."""

import os
from types import SimpleNamespace
from unittest import mock

import jax
import psutil
import pytest
from jax._src import distributed

from harness import hosts, memory, workers
from harness.cgroups import MemoryLimit, read_memory_limits
from harness.slurm import select_local_device_ids

GIB = 2**30
V1_UNLIMITED = 2**63 - 4096
EIGHT_GPUS = {"CUDA_VISIBLE_DEVICES": "0,1,2,3,4,5,6,7", "SLURM_GPUS_ON_NODE": "8"}


def make_srun_variables(layout, local_id=0, node_id=1, **overrides):
    return {
        "SLURM_JOB_ID": "1",
        "SLURM_STEP_NODELIST": "localhost",
        "SLURM_NTASKS": "16",
        "SLURM_PROCID": "1",
        "SLURM_STEP_TASKS_PER_NODE": layout,
        "SLURM_NODEID": str(node_id),
        "SLURM_LOCALID": str(local_id),
        **EIGHT_GPUS,
        **overrides,
    }


@pytest.mark.parametrize(
    ("layout", "local_id", "overrides", "expected"),
    [
        ("1(x2)", 0, {}, ()),
        ("8(x2)", 5, {}, (5,)),
        ("2(x2)", 1, {}, (4, 5, 6, 7)),
        ("3(x2)", 2, {}, (4, 5)),
        ("16(x2)", 9, {}, (1,)),
        ("4,1", 0, {}, ()),
        ("2(x3),4", 3, {"SLURM_NODEID": "3"}, (6, 7)),
        ("2(x2)", 1, {"SLURM_TASKS_PER_NODE": "8(x2)"}, (4, 5, 6, 7)),
        ("", 1, {"SLURM_TASKS_PER_NODE": "4(x2)"}, (2, 3)),
        ("", 0, {"SLURM_NTASKS": "1"}, ()),
        ("", 1, {}, None),
        ("4(x2)", 3, {"CUDA_VISIBLE_DEVICES": "4,5,6,7"}, (3,)),
        ("2(x2)", 1, {"CUDA_VISIBLE_DEVICES": "GPU-a,GPU-b,-1,3"}, (1,)),
        ("4(x2)", 3, {"CUDA_VISIBLE_DEVICES": "3"}, (0,)),
        ("4(x2)", 3, {"CUDA_VISIBLE_DEVICES": "6,7"}, ()),
        ("4(x2)", 3, {"SLURM_GPUS_PER_TASK": "2"}, (6, 7)),  # with --gpu-bind=none
        ("4(x2)", 3, {"CUDA_VISIBLE_DEVICES": ""}, None),
        ("4(x2)", 3, {"CUDA_VISIBLE_DEVICES": "NoDevFiles"}, None),
        ("1(x2)", 0, {"JAX_LOCAL_DEVICE_IDS": "2,3"}, None),
        ("1(x2)", 0, {"OMPI_COMM_WORLD_RANK": "3"}, None),
    ],
)
def test_tasks_of_a_node_divide_its_gpus(layout, local_id, overrides, expected):
    assert select_local_device_ids(make_srun_variables(layout, local_id, **overrides)) == expected


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SLURM_GPUS_PER_TASK", "2"),
        ("SLURM_GPUS_PER_TASK", "h100:2"),
        ("SLURM_TRES_PER_TASK", "cpu=4,gres/gpu=2"),
        ("SLURM_TRES_PER_TASK", "gres:gpu:h100:2,cpu:4"),
    ],
)
def test_task_uses_all_gpus_bound_by_gpus_per_task(name, value):
    bound = {"CUDA_VISIBLE_DEVICES": "0,1", "SLURM_GPUS_ON_NODE": "2", name: value}
    assert select_local_device_ids(make_srun_variables("4(x2)", 3, **bound)) == ()


def test_gpu_count_comes_from_slurm_without_cuda_visible_devices():
    variables = make_srun_variables("4(x2)", 1)
    del variables["CUDA_VISIBLE_DEVICES"]
    assert select_local_device_ids(variables) == (2, 3)


def test_device_ids_are_left_to_jax_outside_slurm():
    assert select_local_device_ids(EIGHT_GPUS) is None


@pytest.mark.parametrize("flags", [(None, None, None), ("localhost:1", 16, 1)])
@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        (make_srun_variables("1(x16)"), "all"),
        (make_srun_variables("2(x8)", 1), "4,5,6,7"),
        (make_srun_variables("1(x16)", JAX_LOCAL_DEVICE_IDS="2,3"), "2,3"),
    ],
)
def test_join_sets_the_visible_devices_of_jax(monkeypatch, flags, variables, expected):
    """Runs JAX's own cluster detection, with a mock for its connections."""
    options = {"jax_cuda_visible_devices": "all"}
    state = distributed.State()
    monkeypatch.setattr(os, "environ", variables)
    monkeypatch.setattr(distributed, "_jax", mock.MagicMock())
    monkeypatch.setattr(distributed, "config", mock.MagicMock(update=options.__setitem__))
    monkeypatch.setattr(jax.distributed, "initialize", state.initialize)
    hosts.join(*flags)
    assert (state.process_id, state.num_processes) == (1, 16)
    assert options["jax_cuda_visible_devices"] == expected


def test_several_jobs_on_tpu_raise_input_error(cli, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    result = cli("bench --models mlp --data blobs.npz --jobs 2 --out report")
    assert result.status == 2
    assert "--jobs 2 cannot run on a TPU" in result.err
    assert workers.usual_count(100) == 1


@pytest.fixture
def make_cgroups(tmp_path, monkeypatch):
    """Create a cgroup tree from its files' contents, and point the memory check at it."""
    mount = tmp_path / "cgroup"
    membership_file = tmp_path / "membership"
    monkeypatch.setattr(memory, "_CGROUP", mount)
    monkeypatch.setattr(memory, "_CGROUP_MEMBERSHIP", membership_file)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=512 * GIB))

    def make(membership, files):
        membership_file.write_text(f"{membership}\n")
        for name, content in files.items():
            (mount / name).parent.mkdir(parents=True, exist_ok=True)
            (mount / name).write_text(f"{content}\n")
        return mount, membership_file

    return make


V2_USAGE = f"anon {30 * GIB}\nfile {20 * GIB}\nshmem {2 * GIB}"
V1_USAGE = f"rss 0\ntotal_rss {30 * GIB}\ntotal_cache {20 * GIB}\ntotal_shmem {2 * GIB}"
CGROUP_TREES = {
    "v2-container": ("0::/", {"memory.max": 40 * GIB, "memory.stat": V2_USAGE}),
    "v2-parent-is-tighter": (
        "0::/slurm/job/step",
        {
            "slurm/memory.max": "max",
            "slurm/job/memory.max": 40 * GIB,
            "slurm/job/memory.stat": V2_USAGE,
            "slurm/job/step/memory.max": 39 * GIB,
            "slurm/other/memory.max": 1,
        },
    ),
    "v2-child-is-tighter": (
        "0::/job/a:b",
        {
            "job/memory.max": 99 * GIB,
            "job/a:b/memory.max": 40 * GIB,
            "job/a:b/memory.stat": V2_USAGE,
        },
    ),
    "v2-outside-namespace": ("0::/../..", {"memory.max": 40 * GIB, "memory.stat": V2_USAGE}),
    "v1-nested": (
        "5:cpu,cpuacct:/other\n4:memory:/job/step\n0::/",
        {
            "memory/memory.limit_in_bytes": V1_UNLIMITED,
            "memory/job/memory.limit_in_bytes": 40 * GIB,
            "memory/job/memory.stat": V1_USAGE,
            "memory/job/step/memory.limit_in_bytes": V1_UNLIMITED,
            "memory/other/memory.limit_in_bytes": 1,
        },
    ),
    "v1-container-with-host-path": (
        "4:memory:/docker/abc/inner",
        {
            "memory/memory.limit_in_bytes": 99 * GIB,
            "memory/inner/memory.limit_in_bytes": 40 * GIB,
            "memory/inner/memory.stat": V1_USAGE,
        },
    ),
    "v1-limit-above-mount": (
        "4:memory:/pod/abc",
        {
            "memory/memory.limit_in_bytes": V1_UNLIMITED,
            "memory/memory.stat": f"hierarchical_memory_limit {40 * GIB}\n{V1_USAGE}",
        },
    ),
}


@pytest.mark.parametrize("name", CGROUP_TREES)
def test_free_memory_is_the_smallest_remainder_of_enclosing_cgroups(make_cgroups, name):
    make_cgroups(*CGROUP_TREES[name])
    assert memory.free_memory() == 8 * GIB
    with pytest.raises(memory.TooLarge, match=r"8\.0 GiB are free"):
        memory.require(9 * GIB, "A step")


@pytest.mark.parametrize(
    "files", [{}, {"memory.max": "max"}, {"memory/memory.limit_in_bytes": V1_UNLIMITED}]
)
def test_free_memory_without_a_limit_is_that_of_the_host(make_cgroups, files):
    make_cgroups("4:memory:/\n0::/", files)
    assert memory.free_memory() == 512 * GIB


def test_malformed_and_missing_cgroup_files_are_ignored(make_cgroups):
    mount, membership_file = make_cgroups("text", {"memory.max": GIB, "memory.stat": "anon\n- x"})
    assert read_memory_limits(mount, membership_file) == [MemoryLimit(GIB, 0)]
    assert read_memory_limits(mount / "missing", mount / "missing") == []


def test_default_worker_count_respects_cgroup_limit(make_cgroups, monkeypatch):
    monkeypatch.setattr(workers, "_cores", lambda: list(range(64)))
    make_cgroups(*CGROUP_TREES["v2-container"])
    assert workers.usual_count(1000) == 4
