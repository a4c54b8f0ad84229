"""Schedules the stages on a pool of worker processes, the most important first."""

import dataclasses
import pickle
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, NamedTuple

from harness.benchmarks.gpu_check import speed
from harness.benchmarks.gpu_check.plan import Plan, TrainingCase
from harness.benchmarks.gpu_check.processes import ProcessManager
from harness.benchmarks.gpu_check.records import CheckResult, TrainingResult
from harness.benchmarks.gpu_check.results import ResultStore
from harness.errors import RunFailed
from harness.peers.race import Race, RaceOptions, Who, save_data
from harness.peers.workloads import Workload

ARCHIVE_FILE = "gpu-checkpoint.zip"
JOB_COMMAND = (sys.executable, "-m", "harness.benchmarks.gpu_check.jobs")
_ENVIRONMENT = ("environment", "versions")
_LARGE_GRAPH = "big"  # its targets together take up to 35 GB of GPU memory


class Options(NamedTuple):
    """The command's options, as `--help` describes them."""

    pyg_python: str
    output_directory: Path
    device: str
    job_count: int
    deadline: float
    timeout: float
    without: Sequence[str] = ()
    commit: str | None = None


def run_check(plan: Plan, options: Options) -> ResultStore:
    """Run the planned items until all have finished or the deadline has passed.

    Args:
        plan: The items of each stage.
        options: The device, limits and paths.

    Returns:
        The results, which are also in `options.output_directory`.
    """
    store = ResultStore(options.output_directory, [_ENVIRONMENT, *plan.list_items()])
    processes = ProcessManager(options.device)
    deadline_timer = threading.Timer(options.deadline, processes.close)
    deadline_timer.start()
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch_directory,
        ThreadPoolExecutor(options.job_count) as pool,
        ThreadPoolExecutor(len(store.items)) as collectors,
    ):
        try:
            _Runner(options, store, processes, pool, collectors, Path(scratch_directory)).run(plan)
        finally:
            deadline_timer.cancel()
            processes.close()
    store.write_files()
    return store


def compare_runs(first: TrainingResult, second: TrainingResult, is_control: bool) -> CheckResult:
    """Judge two training runs of the same seed.

    Args:
        first: One process's digests.
        second: The other's.
        is_control: Whether to report the runs without judging them.

    Returns:
        A result that passes if all digests are equal.
    """
    runs = (first, second)
    if is_control:
        return CheckResult("reported", runs=runs)
    different = sorted({name for name, _ in first.digests.items() ^ second.digests.items()})
    if different:
        return CheckResult("failed", f"Arrays differ: {', '.join(different)}", runs=runs)
    return CheckResult("passed", runs=runs)


@dataclasses.dataclass
class _Runner:
    """`pool` bounds the busy processes, in FIFO order. `collectors` only wait and record."""

    options: Options
    store: ResultStore
    processes: ProcessManager
    pool: ThreadPoolExecutor
    collectors: ThreadPoolExecutor
    scratch_directory: Path

    def run(self, plan: Plan) -> None:
        described = self._collect(_ENVIRONMENT, self._describe_environment)
        workloads = [workload for workload in plan.speed if self._save_data(workload)]
        described.result()
        for name in plan.kernels:  # alone, because it times the kernels
            self._check_in_job(("kernels", name), "check_kernels", self.options.device).result()
        pending = []
        for case in plan.fixture:
            archive_path = str(self.options.output_directory.absolute() / ARCHIVE_FILE)
            job = ("write_fixture", case.model, case.dataset, archive_path)
            pending.append(self._check_in_job(("fixture", case.name), *job))
        pending += [self._check_repeatability(case) for case in plan.repeatability]
        pending += self._check_speed(workloads)
        for model in plan.agreement:
            pending.append(self._check_in_job(("agreement", model), "check_agreement", model))
        for future in pending:
            future.result()

    def _describe_environment(self) -> CheckResult:
        environment = self._run_job(_ENVIRONMENT, ["describe_environment"], {})
        commit = self.options.commit or environment.commit
        self.store.environment = dataclasses.replace(environment, commit=commit)
        return CheckResult("passed")

    def _check_in_job(self, key: tuple[str, str], *job: str) -> Future:
        return self._collect(key, self.pool.submit(self._run_job, key, job, {}).result)

    def _check_repeatability(self, case: TrainingCase) -> Future:
        key = ("repeatability", case.name)

        def train() -> TrainingResult:
            # XLA stores its autotuning results in this directory too.
            variables = {"JAX_COMPILATION_CACHE_DIR": tempfile.mkdtemp(dir=self.scratch_directory)}
            variables |= {"ZOO_KERNELS": "0"} if case.is_control else {}
            return self._run_job(key, ["train_and_digest", case.model, case.dataset], variables)

        first = self.pool.submit(train)
        second = self.pool.submit(train)
        return self._collect(
            key, lambda: compare_runs(first.result(), second.result(), case.is_control)
        )

    def _check_speed(self, workloads: Sequence[Workload]) -> list[Future]:
        """Start each workload once there is memory for it: compiled targets stay resident."""
        capacity = max(3 * self.options.job_count // 8, 1)  # 6 workloads of 7 processes on 16 cores
        started: dict[Future, Workload] = {}
        for workload in workloads:
            while active := [future for future in started if not future.done()]:
                graphs = [workload.data, *(started[future].data for future in active)]
                large_count = graphs.count(_LARGE_GRAPH)
                if large_count <= 1 and len(graphs) + large_count <= capacity:
                    break
                wait(active, return_when="FIRST_COMPLETED")
            started[self._time_workload(workload)] = workload
        return list(started)

    def _time_workload(self, workload: Workload) -> Future:
        key = ("speed", workload.name)
        options = self.options
        targets = speed.select_targets(workload, options.device, options.without)
        race = Race(
            workload,
            targets,
            self._get_data_path(workload),
            {"pyg": options.pyg_python},
            options.device,
            RaceOptions(
                steps_only=True,
                keep_going=True,
                timeout=options.timeout,
                spawn=self.processes.spawn,
            ),
        )

        def prepare(who: Who) -> None:
            self._mark_started(key)
            race.prepare(who)

        prepared = [self.pool.submit(prepare, who) for who in speed.sort_by_compile_time(targets)]

        def measure() -> CheckResult:
            with race:
                wait(prepared)
                for future in prepared:
                    future.result()
                with self.processes.suspend_others(list(race.workers.values())):
                    rows = race.run()
            return speed.summarize_timings(targets, rows, race.errors)

        return self._collect(key, measure)

    def _save_data(self, workload: Workload) -> bool:
        """Return whether it succeeded. Call it before any timing: this process is not suspended."""
        path = self._get_data_path(workload)
        try:
            if not path.exists():
                save_data(workload, path)
        except Exception:
            result = CheckResult("failed", traceback.format_exc())
            self.store.record_result(("speed", workload.name), result)
            return False
        return True

    def _get_data_path(self, workload: Workload) -> Path:
        return self.scratch_directory / f"{workload.data}.{workload.family}.npz"

    def _mark_started(self, key: tuple[str, str]) -> None:
        if not self.processes.is_closed:
            self.store.mark_started(key)

    def _run_job(
        self, key: tuple[str, str], job: Sequence[str], variables: Mapping[str, str]
    ) -> Any:
        """Call a function of `jobs` in a new process, and return its result."""
        self._mark_started(key)
        with tempfile.NamedTemporaryFile(dir=self.scratch_directory) as result_file:
            command = [*JOB_COMMAND, result_file.name, *job]
            self.processes.run(command, variables, self.options.timeout)
            return pickle.load(result_file)

    def _collect(self, key: tuple[str, str], get_result: Callable[[], CheckResult]) -> Future:
        """Record an item as soon as `get_result` returns or raises."""

        def collect() -> None:
            try:
                result = get_result()
            except RunFailed as error:
                result = CheckResult("failed", str(error))
            except Exception:
                result = CheckResult("failed", traceback.format_exc())
            # After the deadline, errors come from killed processes, and a row may lack baselines.
            if self.processes.is_closed:
                result = CheckResult("unfinished")
            self.store.record_result(key, result)

        return self.collectors.submit(collect)
