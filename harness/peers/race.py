"""Times every contender on one workload, taking turns so that a noisy machine slows all alike."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

import zoo
from harness.errors import RunFailed
from harness.peers.contender import GRAPHED_STYLES, KERNELS_OFF, MEASURES, NOT_BASELINES
from harness.peers.workloads import (
    GENERATED,
    METAPATHS,
    NO_PEER,
    RANKED,
    SAMPLED_TARGETS,
    Arrays,
    TripleArrays,
    TypedArrays,
    Workload,
    generate,
)
from zoo.configs import FRAMEWORKS
from zoo.data.dataset import Split, node_dataset
from zoo.data.links import message_graph
from zoo.data.loading import with_task

Who = tuple[str, str]  # a library, and a style of using it
_Styles = dict[str, dict[str, tuple[str, ...]]]  # of each library, for each family of workloads

CHECKOUT = Path(__file__).parents[2]
JAX_PLATFORMS = {"cpu": "cpu", "cuda": "cuda,cpu"}  # host callbacks need the CPU backend too
_LOG_TAIL_LENGTH = 3000  # characters
_TIMING_TIMEOUT = 30  # seconds for one sample, if `RaceOptions.timeout` is set
_BOTH = ("documented", "tuned")
_SAMPLERS = ("documented", "workers", "graphbolt")
_WHOLE = {"pyg": (*_BOTH, "compiled"), "dgl": _BOTH}
_ON_CPU: _Styles = {
    **dict.fromkeys(("nodes", "links", "typed"), _WHOLE),
    "batched": {"pyg": _BOTH, "dgl": ("tuned",)},  # their shapes change at every step
    "sampled": {"dgl": _SAMPLERS},  # PyG's sampler needs compiled extras
    "sampling": {"dgl": _SAMPLERS},
    "triples": {"pykeen": _BOTH},
    "ranking": {"pykeen": _BOTH},
}
_GRAPHED: dict[str, tuple[str, ...]] = {"pyg": (*_BOTH, "compiled", *GRAPHED_STYLES)}
_ON_CUDA: _Styles = dict.fromkeys(("nodes", "links", "typed"), _GRAPHED) | {
    "batched": {"pyg": _BOTH}
}
_PEERS = {"cpu": _ON_CPU, "cuda": _ON_CUDA}
_OWN_LOOPS = {
    "gcn": ("cora", "mid", "big"),
    "gat": ("cora", "mid"),
    "sage": ("pubmed", "tolokers"),
    "gin": ("hubs",),
}
_ROUNDS, _LONG_ROUNDS = 5, 3
_LONG = ("batched", "sampled", "sampling", "ranking")
_SLOW_MS = 1000  # a peer slower than this, and twice as slow as another, is timed only once
_PAUSE = {"cpu": 0.05, "cuda": 0}  # seconds for the last contender's threads to stop spinning


def save_data(workload: Workload, path: Path) -> None:
    makers = {"typed": _typed, "triples": _triples, "ranking": _triples}
    np.savez(path, **makers.get(workload.family, _plain)(workload)._asdict())


def _typed(workload: Workload) -> Any:
    dataset = zoo.load_dataset(workload.data)
    graph = dataset.graph
    if workload.model == "han":
        graph = zoo.metapath_graph(graph, METAPATHS[workload.data].split(","))
    tables, schema = graph.nodes.tables, graph.globals
    ends = np.array([[schema.types.index(end) for end in each[::2]] for each in schema.relations])
    nodes = np.concatenate([table.ravel() for table in tables]), np.array([t.shape for t in tables])
    edges = (ends, graph.senders, graph.receivers, graph.edges)
    return TypedArrays(*nodes, *edges, dataset.labels, dataset.splits[0].train)


def _triples(workload: Workload) -> Any:
    dataset = zoo.load_dataset(workload.data)
    train, _, test = dataset.splits[0]
    sample = np.random.default_rng(0).permutation(test)[:RANKED]
    return TripleArrays(np.column_stack([dataset.pairs, dataset.labels]), train, sample)


def _plain(workload: Workload) -> Any:
    name = workload.data
    if name in GENERATED:
        features, edges, labels = generate(*GENERATED[name])
        parts = np.split(np.random.default_rng(0).permutation(len(labels)), [len(labels) // 2, -1])
        dataset = node_dataset(name, features, edges, labels, [Split(*map(np.sort, parts))])
    else:
        dataset = zoo.load_dataset(name)
    graph, train = dataset.graph, dataset.splits[0].train
    if workload.family == "links":
        links = with_task(dataset, "link")
        graph = message_graph(links, links.splits[0])
    if workload.family in ("sampled", "sampling"):
        train = np.sort(np.random.default_rng(0).permutation(len(graph.nodes))[:SAMPLED_TARGETS])
    arrays = Arrays(graph.nodes, graph.senders, graph.receivers, dataset.labels, train)
    if dataset.level == "graph":
        edges = graph.edges
        if edges is None:  # for GINE: one of four kinds, by the labels at its ends
            kinds = graph.nodes.argmax(1)
            edges = np.eye(4, dtype=np.uint8)[(kinds[graph.senders] + kinds[graph.receivers]) % 4]
        sizes = np.stack([graph.n_node, graph.n_edge])
        arrays = arrays._replace(train=np.arange(len(dataset.labels)), edges=edges, sizes=sizes)
    return arrays


def contenders(workload: Workload, device: str, without: Collection[str] = ()) -> list[Who]:
    """The twins first; none, if no peer runs this workload on that device.

    `without` names contenders as `library.style`, or whole libraries.
    """
    model, peers = workload.model, dict(_PEERS[device].get(workload.family, {}))
    if not peers:
        return []
    if workload.family == "nodes":
        peers = {"plain": FRAMEWORKS[:1]} if model in NO_PEER else peers
        peers |= {"dgl": ()} if model == "mlp" else {}  # it would be PyTorch alone once more
        peers |= {"loop": FRAMEWORKS} if workload.data in _OWN_LOOPS.get(model, ()) else {}
    if device == "cuda" and "plain" not in peers:
        peers = {KERNELS_OFF: FRAMEWORKS[:1]} | peers
    styles = {"ours": FRAMEWORKS} | peers
    entered = ((library, style) for library in styles for style in styles[library])
    return [who for who in entered if not {who[0], ".".join(who)} & set(without)]


class RaceOptions(NamedTuple):
    """How a `Race` runs its worker processes.

    Attributes:
        steps_only: Skip inference, the roofline and the process that fills the caches. `peak_mb`
            then includes the compiler's buffers, so JAX targets also report `program_mb`.
        keep_going: Record any target's failure in `Race.errors` instead of raising it.
        timeout: Seconds for a target to start and compile, or None for no limit.
        spawn: Starts a process, with the arguments of `subprocess.Popen`.
    """

    steps_only: bool = False
    keep_going: bool = False
    timeout: float | None = None
    spawn: Callable[..., subprocess.Popen] = subprocess.Popen


class Race(contextlib.ExitStack):
    """A process for each contender. Races may `prepare` together, but each must `run` alone."""

    def __init__(
        self,
        workload: Workload,
        entered: list[Who],
        data: Path,
        pythons: Mapping[str, str],
        device: str,
        options: RaceOptions | None = None,
    ) -> None:
        super().__init__()
        self.workload, self._data, self._pythons, self._device = workload, data, pythons, device
        self.entered = entered
        self.errors: dict[Who, str] = {}
        self.workers: dict[Who, subprocess.Popen] = {}
        self._options = options or RaceOptions()
        self._logs: dict[Who, IO[bytes]] = {}

    def prepare(self, who: Who) -> None:
        # A first process fills the caches, so that no peak is the compiler's or the autotuner's.
        if who[0] in ("ours", KERNELS_OFF) and not self._options.steps_only:
            self._start(who)
            if self._request(who, "") is None:
                return
            _stop_worker(self.workers[who])
        self._start(who)
        self._request(who, "")

    def run(self) -> list[dict[str, Any]]:
        workload = self.workload
        rounds = _LONG_ROUNDS if workload.family in _LONG else _ROUNDS
        replies = {who: self._request(who, "begin\n") for who in self.entered}
        facts = {who: reply for who, reply in replies.items() if reply is not None}
        if len({fact["parameters"] for fact in facts.values()}) > 1:
            raise RunFailed(f"The networks of {workload} differ in size: {facts}")

        firsts = {who: fact.pop("first_ms") for who, fact in facts.items()}
        for what in MEASURES:
            first = {who: each[what] for who, each in firsts.items() if what in each}
            best = min((ms for who, ms in first.items() if who[0] not in NOT_BASELINES), default=0)
            slow_ms = max(2 * best, _SLOW_MS)
            racing = [who for who in first if who[0] in NOT_BASELINES or first[who] < slow_ms]
            samples = {who: [] if who in racing else [first[who]] for who in first}
            for who in racing * (rounds if best < _SLOW_MS else _LONG_ROUNDS):
                time.sleep(_PAUSE[self._device])
                samples[who].append(self._request(who, f"{what}\n"))
            for who in samples.keys() - self.errors.keys():
                facts[who][f"{what}_ms"] = statistics.median(samples[who])
        for who in facts:
            facts[who] |= self._request(who, "stop\n") or {}
            facts[who] |= {"library": who[0], "style": who[1]}
            _stop_worker(self.workers[who])  # or its exit would disturb the next race
        return [workload._asdict() | fact for who, fact in facts.items() if who not in self.errors]

    def _start(self, who: Who) -> None:
        options = self._options
        job = json.dumps([*who, self.workload, str(self._data), self._device, options.steps_only])
        python = self._pythons.get(who[0], sys.executable)
        variables = {"JAX_PLATFORMS": JAX_PLATFORMS[self._device], "DGLBACKEND": "pytorch"}
        variables |= {"ZOO_KERNELS": "0"} if who[0] in ("plain", KERNELS_OFF) else {}
        self._logs[who] = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self.workers[who] = options.spawn(
            [python, "-W", "ignore", "-m", "harness.peers.worker", job],
            cwd=CHECKOUT,
            env=os.environ | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._logs[who],
            text=True,
            bufsize=1,
        )
        self.callback(_stop_worker, self.workers[who])

    def _request(self, who: Who, request: str) -> Any:
        """Return a worker's reply, or None if it has failed and the race can continue."""
        if who in self.errors:
            return None
        worker = self.workers[who]
        timeout = self._options.timeout
        if timeout and request:
            timeout = _TIMING_TIMEOUT
        try:
            return _read_reply(worker, request, timeout)
        except RunFailed as error:
            self.errors[who] = f"{error}\n{read_log_tail(self._logs[who])}".strip()
        # A step that synchronizes with the host cannot be captured.
        if self._options.keep_going or who[1] in GRAPHED_STYLES:
            return None
        raise RunFailed(f"{'.'.join(who)} failed on {self.workload.name}. {self.errors[who]}")


def read_log_tail(log: IO[bytes]) -> str:
    """Read the end of a process's log.

    Args:
        log: A seekable file that the process wrote to.

    Returns:
        The last few thousand characters.
    """
    log.seek(0)
    return log.read().decode(errors="replace").strip()[-_LOG_TAIL_LENGTH:]


def _read_reply(worker: subprocess.Popen, request: str, timeout: float | None) -> Any:
    assert worker.stdin and worker.stdout
    start_time = time.monotonic()
    timer = threading.Timer(timeout or 0, worker.kill)
    if timeout:
        timer.start()
    try:
        with contextlib.suppress(BrokenPipeError):  # reported below, with the exit status
            worker.stdin.write(request)
        for line in worker.stdout:
            if line.startswith("REPLY "):
                return json.loads(line.removeprefix("REPLY "))
        status = worker.wait()
    finally:
        timer.cancel()
    if timeout and time.monotonic() - start_time >= timeout:
        raise RunFailed(f"Timed out after {timeout:g} s.")
    raise RunFailed(f"The worker exited with status {status}.")


def _stop_worker(worker: subprocess.Popen) -> None:
    with contextlib.suppress(BrokenPipeError), worker:  # closes the pipes and waits
        worker.kill()
    worker.wait()
