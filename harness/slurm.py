"""Which of a node's GPUs a task of `srun` uses. By default JAX takes only GPU `SLURM_LOCALID`."""

import itertools
import re
from collections.abc import Mapping

# JAX restricts the visible devices only if `local_device_ids` is non-empty.
_ALL_VISIBLE: tuple[int, ...] = ()


def select_local_device_ids(variables: Mapping[str, str]) -> tuple[int, ...] | None:
    """Choose `local_device_ids` for `jax.distributed.initialize`.

    Args:
        variables: The environment variables of this process.

    Returns:
        Indices into the GPUs that this process can see; an empty tuple for all of them; or None
        to leave the choice to JAX.
    """
    # The ranks of `mpirun` inherit the SLURM variables of its daemon, which do not describe them.
    is_overridden = variables.get("JAX_LOCAL_DEVICE_IDS") or "OMPI_COMM_WORLD_RANK" in variables
    if is_overridden or "SLURM_LOCALID" not in variables:
        return None
    task_count = _count_node_tasks(variables)
    if task_count == 1:
        return _ALL_VISIBLE
    node_gpu_count = int(variables.get("SLURM_GPUS_ON_NODE") or 0)
    visible_count = _count_visible_gpus(variables, default=node_gpu_count)
    if not task_count or not visible_count:
        return None
    # With --gpus-per-task or --gpu-bind, a task sees only the GPUs that are bound to it.
    requested_count = _parse_gpus_per_task(variables)
    if visible_count == requested_count or visible_count * task_count == node_gpu_count:
        return _ALL_VISIBLE
    count_per_task = max(visible_count // task_count, 1)
    start = int(variables["SLURM_LOCALID"]) * count_per_task % visible_count
    return tuple(range(start, start + count_per_task))


def _count_node_tasks(variables: Mapping[str, str]) -> int | None:
    """Count this step's tasks on this node. "2(x3),1" means two on three nodes, then one."""
    if variables.get("SLURM_NTASKS") == "1":
        return 1
    layout = variables.get("SLURM_STEP_TASKS_PER_NODE") or variables.get("SLURM_TASKS_PER_NODE", "")
    counts = [
        int(count)
        for count, repeats in re.findall(r"(\d+)(?:\(x(\d+)\))?", layout)
        for _ in range(int(repeats or 1))
    ]
    node_index = int(variables.get("SLURM_NODEID") or 0)
    return counts[node_index] if node_index < len(counts) else None


def _count_visible_gpus(variables: Mapping[str, str], default: int) -> int:
    """Count `CUDA_VISIBLE_DEVICES` as CUDA does: up to the first entry that is no index or UUID."""
    if "CUDA_VISIBLE_DEVICES" not in variables:
        return default
    entries = variables["CUDA_VISIBLE_DEVICES"].split(",")
    return len(list(itertools.takewhile(re.compile(r"\s*(\d|GPU-|MIG-)").match, entries)))


def _parse_gpus_per_task(variables: Mapping[str, str]) -> int | None:
    """Parse "2" or "h100:2"; or, from SLURM_TRES_PER_TASK, "cpu=4,gres/gpu:h100=2"."""
    resources = variables.get("SLURM_TRES_PER_TASK", "").split(",")
    requests = [resource for resource in resources if re.match(r"gres[/:]gpu", resource)]
    request = requests[0] if requests else variables.get("SLURM_GPUS_PER_TASK", "")
    match = re.search(r"(?:^|[:=])(\d+)$", request)
    return int(match[1]) if match else None
