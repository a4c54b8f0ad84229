"""Several processes that run one command, joined by `jax.distributed`. The first is the lead.

Every process must make the calls here in the same order. Values are JSON's, and NumPy arrays.
"""

import importlib.util
import os
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from harness import slurm
from harness.errors import RunFailed
from zoo.errors import InputError

_SHARED_ERRORS = (InputError, OSError, RunFailed)


def join(coordinator: str | None, processes: int | None, process_id: int | None) -> None:
    """As these say; or, if none is given, as JAX finds under `srun` and on Cloud TPU."""
    given = [each is not None for each in (coordinator, processes, process_id)]
    if processes == 1 or not (any(given) or _in_cluster()):
        return
    if any(given) and not all(given):
        raise InputError("Give all of --coordinator, --processes and --process-id, or none.")
    host, _, port = (coordinator or "").rpartition(":")
    if all(given) and not (host and port.isdecimal() and process_id in range(processes or 0)):
        raise InputError("--coordinator takes HOST:PORT, and --process-id counts from 0.")
    # Unless told otherwise, JAX listens on every interface.
    listen = coordinator if host in ("localhost", "127.0.0.1", "[::1]") else None
    try:
        jax.distributed.initialize(
            coordinator,
            processes,
            process_id,
            local_device_ids=slurm.select_local_device_ids(os.environ),
            coordinator_bind_address=listen,
        )
    except ValueError:  # JAX found no cluster after all
        if any(given):
            raise


def is_lead() -> bool:
    return jax.process_index() == 0


def together(work: Callable[[], Any]) -> list[Any]:
    """What `work` gives in each process. If it fails in one, it fails in all."""
    if jax.process_count() == 1:
        return [work()]
    try:
        own = {"value": work()}
    except _SHARED_ERRORS as error:
        own = {"error": str(error), "failed": isinstance(error, RunFailed)}
    found = _gather(own)
    if fault := next((each for each in found if "error" in each), None):
        raise (RunFailed if fault["failed"] else InputError)(fault["error"])
    return [each["value"] for each in found]


def by_lead(work: Callable[[], Any]) -> Any:
    """Only the lead does the work, and every process gets its result."""
    return together(work if is_lead() else lambda: None)[0]


def agreed(value: Any) -> Any:
    """The lead's, so that all decide alike although clocks and rounding differ."""
    return by_lead(lambda: value)


def _in_cluster() -> bool:
    """A single task of SLURM's has no other process to join."""
    under_srun = "SLURM_STEP_NODELIST" in os.environ and os.environ.get("SLURM_NTASKS", "1") != "1"
    return under_srun or importlib.util.find_spec("libtpu") is not None


def _gather(value: Any) -> list[Any]:
    from flax import serialization  # here, so that one process alone need not import Flax

    data = np.frombuffer(serialization.msgpack_serialize(value), np.uint8)
    sizes = multihost_utils.process_allgather(np.int32(len(data))).tolist()
    room = 1 << max(sizes).bit_length()  # each new length would compile
    rows = multihost_utils.process_allgather(np.pad(data, (0, room - len(data))))
    return [
        serialization.msgpack_restore(row[:n].tobytes()) for row, n in zip(rows, sizes, strict=True)
    ]
