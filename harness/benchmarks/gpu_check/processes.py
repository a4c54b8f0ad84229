"""Starts, suspends and kills the worker processes."""

import contextlib
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from harness.errors import RunFailed
from harness.peers.race import CHECKOUT, JAX_PLATFORMS, read_log_tail

_DRAIN_SECONDS = 0.2  # for GPU work that suspended processes have already queued
# PyTorch keeps its intra-op threads: limiting them would slow the host side of the baseline.
_WORKER_VARIABLES = {
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "OPENBLAS_NUM_THREADS": "1",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
}


class _ProcessGroup(subprocess.Popen):
    """A process whose signals also reach its children, such as compilers."""

    def send_signal(self, sig: int) -> None:
        if self.returncode is None:  # after that, its id may be reused
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, sig)


class ProcessManager:
    """Owns every worker process. All methods are thread-safe.

    Args:
        device: "cuda" or "cpu", which selects JAX's backend in the workers.
    """

    def __init__(self, device: str) -> None:
        self.is_closed = False
        self._device = device
        self._processes: list[subprocess.Popen] = []
        self._spawn_lock = threading.Lock()

    def spawn(
        self, command: Sequence[str], env: Mapping[str, str], **options: Any
    ) -> subprocess.Popen:
        """Start a process, after any timing in progress has ended.

        Args:
            command: The program and its arguments.
            env: Its environment, to which the workers' memory and thread limits are added.
            **options: Other arguments of `subprocess.Popen`.

        Returns:
            The process, in a new process group.

        Raises:
            RunFailed: If the manager is closed.
        """
        with self._spawn_lock:
            if not self.is_closed:
                variables = {**env, **_WORKER_VARIABLES}
                process = _ProcessGroup(command, env=variables, process_group=0, **options)
                self._processes.append(process)
                if not self.is_closed:  # `close` does not take the lock
                    return process
                process.kill()
                process.wait()
        raise RunFailed("The check has stopped, so no process can start.")

    def run(self, command: Sequence[str], variables: Mapping[str, str], timeout: float) -> None:
        """Run a process to completion in the checkout.

        Args:
            command: The program and its arguments.
            variables: Additional environment variables.
            timeout: Seconds after which it is killed.

        Raises:
            RunFailed: With the end of its output, if it fails or times out.
        """
        env = {**os.environ, "JAX_PLATFORMS": JAX_PLATFORMS[self._device], **variables}
        with tempfile.TemporaryFile() as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            process = self.spawn(command, env, cwd=CHECKOUT, **streams)
            try:
                if process.wait(timeout) == 0:
                    return
                reason = f"The worker exited with status {process.returncode}."
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
                reason = f"Timed out after {timeout:g} s."
            raise RunFailed(f"{reason}\n{read_log_tail(log)}".strip())

    @contextlib.contextmanager
    def suspend_others(self, active: Collection[subprocess.Popen]) -> Iterator[None]:
        """Suspend all other processes, and start none, for the duration of a timing.

        Args:
            active: The processes that are being timed.
        """
        with self._spawn_lock:
            others = [process for process in self._processes if process not in active]
            try:
                for process in others:
                    process.send_signal(signal.SIGSTOP)
                time.sleep(_DRAIN_SECONDS)
                yield
            finally:
                for process in others:
                    process.send_signal(signal.SIGCONT)

    def close(self) -> None:
        """Kill every process, and reject new ones."""
        self.is_closed = True
        for process in self._processes:
            process.kill()
