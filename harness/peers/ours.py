"""The zoo as a contender: the harness's own training loop."""

import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jraph import GraphsTuple

import zoo
from harness import environment
from harness.experiment import Experiment
from harness.loop import Trainer
from harness.peers import floor
from harness.peers.contender import Contender, Run, repeated
from harness.peers.workloads import (
    AGAINST_ALL,
    FANOUT,
    LR,
    MARGIN,
    NEGATIVES,
    Arrays,
    TripleArrays,
    TypedArrays,
    Workload,
    count_weights,
)
from harness.recipes import FROM_DATA
from zoo.configs import FRAMEWORKS
from zoo.data.dataset import Dataset, Split, Target
from zoo.data.triples import knowledge_graph
from zoo.data.typed import typed_graph
from zoo.twins import Twin
from zoo.weights import flatten

_INFERRED = ("nodes", "typed", "batched")


def build_experiment(workload: Workload, arrays: Any, framework: str) -> Experiment:
    """Return the harness's experiment for a workload, on the arrays that the baselines get."""
    makers: dict[str, Callable] = {
        "typed": _typed,
        "triples": _triples,
        "ranking": _triples,
        "links": _links,
    }
    dataset, settings = makers.get(workload.family, _plain)(workload, arrays)
    settings = {key: value for key, value in settings.items() if key not in FROM_DATA}
    settings |= {"lr": LR, "clip": 0} | (
        {"batch_size": workload.batch_size} if workload.batch_size else {}
    )
    if workload.family in ("sampled", "sampling"):
        settings["fanout"] = FANOUT
    return Experiment(workload.model, dataset, framework, settings)


def build(workload: Workload, arrays: Any, style: str) -> Contender:
    environment.keep_compiled_programs()
    experiment = build_experiment(workload, arrays, style)
    trainer, inputs, facts = experiment.trainer, experiment.inputs[0], facts_of(experiment.twin)
    if workload.family in ("ranking", "sampling"):
        timed = _ranker if workload.family == "ranking" else _sampler
        return Contender(timed(trainer, inputs), facts)
    # The base class's stepper runs whole epochs.
    step = (Trainer if workload.family == "sampled" else type(trainer)).stepper(trainer, inputs)
    # Built on first use, because building compiles.
    get_inference = functools.cache(lambda: _inference(trainer, inputs, workload.model == "sgc"))
    inference = (lambda count: get_inference()(count)) if workload.family in _INFERRED else None

    def measure_program_mb() -> float:
        trainer.compile(inputs)  # every batch shape, so that none compiles during a timing
        function, arguments = trainer.program(inputs)
        memory = function.lower(*arguments).compile().memory_analysis()
        output_bytes = memory.output_size_in_bytes - memory.alias_size_in_bytes
        return (memory.argument_size_in_bytes + memory.temp_size_in_bytes + output_bytes) / 2**20

    def explain() -> dict[str, Any]:
        function, arguments = trainer.program(inputs)
        found: dict[str, Any] = {"costs": floor.costs(function, arguments)}
        found["steps"] = 1 if workload.family == "triples" else trainer.work(inputs).steps
        if jax.default_backend() == "cpu":
            program = function.lower(*arguments).compile().as_text()
            found["profile"] = floor.profile(step, trainer.fewest_calls, program)
        return found

    explained = style == FRAMEWORKS[0] and workload.family != "sampled"
    return Contender(
        step,
        facts,
        inference,
        trainer.fewest_calls,
        explain if explained else dict,
        measure_program_mb,
    )


def facts_of(twin: Twin) -> dict[str, Any]:
    params, _ = jax.eval_shape(twin.init, jax.random.key(0))
    sizes = {name: weight.size for name, weight in flatten(twin.to_weights(params)).items()}
    # PyKEEN keeps two numbers for each of RotatE's angles, so only the entities count.
    size = sizes.get("params/entities") or count_weights(sizes)
    return {"parameters": size, "versions": environment.describe()["versions"]}


def graph_of(arrays: Arrays) -> GraphsTuple:
    counts = np.array([[len(arrays.features)], [len(arrays.senders)]], np.int32)
    return GraphsTuple(arrays.features, None, arrays.receivers, arrays.senders, None, *counts)


def _inference(trainer: Any, inputs: Any, keeps_features: bool) -> Run:
    """Logits for all nodes or graphs, a call at a time."""
    model = trainer.start(0).model
    if trainer.divides_batches:
        return repeated(lambda: jax.block_until_ready(trainer.validate(model, inputs)))
    graph, context = inputs.graph, inputs.context
    # Like the peers, it keeps what it knows of the edges; and only SGC its spread features.
    fixed, nodes = (graph, None) if keeps_features else (graph._replace(nodes=None), graph.nodes)

    def apply(graph: GraphsTuple, model: Any, nodes: Any) -> jax.Array:
        graph = graph if nodes is None else graph._replace(nodes=nodes)
        return trainer.twin.apply(*model, graph, context)[0].logits

    logits = zoo.precompute(apply, fixed, model, nodes)

    def run(count: int) -> None:
        for _ in range(count):
            last = logits(model, nodes)
        last.block_until_ready()

    return run


def _links(workload: Workload, arrays: Arrays) -> tuple[Dataset, dict[str, Any]]:
    settings = dataclasses.asdict(workload.config(arrays)) | {"negatives": 1, "weight_decay": 0}
    return zoo.load_dataset(workload.data, task="link"), settings


def _sampler(_: Any, inputs: Any) -> Callable[[int], None]:
    """Without features, like the peer's."""
    own = inputs.train
    options = {"targets": own.targets, "shuffle": True, "features": False}
    sampler = zoo.NeighbourSampler(own.index, FANOUT, own.batch_size, **options)

    def run(count: int) -> None:
        for _ in itertools.chain(*[sampler] * count):
            pass

    return run


def _ranker(trainer: Any, inputs: Any) -> Callable[[int], None]:
    model = trainer.start(0).model

    def run(count: int) -> None:
        for _ in range(count):
            jax.block_until_ready(trainer.rank(model, inputs, inputs.test))

    return run


def _triples(workload: Workload, arrays: TripleArrays) -> tuple[Dataset, dict[str, Any]]:
    names, relations = (tuple(map(str, range(count))) for count in arrays.counts)
    graph = knowledge_graph(len(names), relations, arrays.triples[arrays.train])
    split, pairs = Split(arrays.train, arrays.test, arrays.test), arrays.triples[:, :2]
    dataset = Dataset(
        "workload",
        graph,
        arrays.triples[:, 2],
        relations,
        (split,),
        None,
        "triple",
        pairs=pairs,
        names=names,
    )
    settings = {"hidden": workload.hidden, "optimiser": "adam", "reciprocal": False, "n3": 0}
    if workload.model in AGAINST_ALL:
        return dataset, settings | {"loss": "softmax", "negatives": 0, "init_range": 0.1}
    return dataset, settings | {"loss": "adversarial", "negatives": NEGATIVES, "margin": MARGIN}


def _typed(workload: Workload, arrays: TypedArrays) -> tuple[Dataset, dict[str, Any]]:
    nodes = {f"t{number}": table for number, table in enumerate(arrays.tables())}
    edges = {(f"t{a}", f"r{n}", f"t{b}"): arrays.edges(n).T for n, (a, b) in enumerate(arrays.ends)}
    graph, classes = (
        typed_graph(nodes, edges, reverse=False),
        tuple(map(str, range(arrays.labels.max() + 1))),
    )
    dataset = Dataset(
        "workload", graph, arrays.labels, classes, (Split(*[arrays.train] * 3),), types=("t0",)
    )
    settings = dataclasses.asdict(workload.typed_config(arrays)) | {"weight_decay": 0}
    return dataset, settings | (
        {"metapaths": ",".join(map("-".join, edges))} if workload.model == "han" else {}
    )


def _plain(workload: Workload, arrays: Arrays) -> tuple[Dataset, dict[str, Any]]:
    return _dataset(workload, arrays), dataclasses.asdict(workload.config(arrays))


def _dataset(workload: Workload, arrays: Arrays) -> Dataset:
    graph, classes = graph_of(arrays), tuple(map(str, range(arrays.outputs)))
    split = Split(arrays.train, arrays.train, arrays.train)
    if workload.family != "batched":
        return Dataset("workload", graph, arrays.labels, classes, (split,))
    graph = graph._replace(edges=arrays.edges, n_node=arrays.sizes[0], n_edge=arrays.sizes[1])
    target: Target = "classes" if arrays.labels.ndim == 1 else "flags"
    return Dataset("workload", graph, arrays.labels, classes, (split,), None, "graph", target)
