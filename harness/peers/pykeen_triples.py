"""PyKEEN as a contender: training steps on a knowledge graph, or a filtered evaluation."""

import itertools
import logging
from collections.abc import Callable
from typing import Any

import pykeen
import torch
from pykeen import evaluation, losses, models, sampling, triples
from torch.nn import functional

from harness.peers.contender import Contender
from harness.peers.workloads import AGAINST_ALL, LR, MARGIN, NEGATIVES, TripleArrays, Workload

_RANKED_AT_ONCE = {"documented": 128, "tuned": 8}  # few keep a distance's operands in the cache

logging.getLogger("torch_max_mem").setLevel(logging.ERROR)  # it warns of every call on a CPU


def build(workload: Workload, arrays: TripleArrays, style: str) -> Contender:
    everything = torch.from_numpy(arrays.triples[:, [0, 2, 1]]).long()
    train = everything[torch.from_numpy(arrays.train).long()]
    model = _model(workload, triples.CoreTriplesFactory.create(train, *arrays.counts))
    versions = {"pykeen": pykeen.get_version(), "torch": torch.__version__}
    size = sum(weight.numel() for weight in model.entity_representations.parameters())
    facts = {"parameters": size, "versions": versions}
    if workload.family == "triples":
        return Contender(_training(workload, model, train, style == "tuned"), facts)

    evaluator = evaluation.RankBasedEvaluator(
        metrics=["mrr", *["hits@k"] * 3],
        metrics_kwargs=[None, *({"k": k} for k in (1, 3, 10))],
        add_defaults=False,
    )
    test, quiet = (
        everything[torch.from_numpy(arrays.test).long()],
        {"use_tqdm": False, "do_time_consuming_checks": False},
    )

    def run(count: int) -> None:
        for _ in range(count):
            evaluator.evaluate(
                model, test, _RANKED_AT_ONCE[style], additional_filter_triples=everything, **quiet
            )

    return Contender(run, facts)


def _model(workload: Workload, factory: Any) -> Any:
    """Without the penalties and constraints that the zoo's contender does not have either."""
    options = {"triples_factory": factory, "embedding_dim": workload.hidden // 2, "random_seed": 0}
    if workload.model == "transe":
        return models.TransE(
            **options | {"embedding_dim": workload.hidden}, entity_constrainer=None
        )
    if workload.model == "rotate":
        return models.RotatE(**options)
    options |= {"regularizer": "no", "regularizer_kwargs": {"weight": 0.0}}
    if workload.model == "complex":
        return models.ComplEx(**options)
    return models.DistMult(**options | {"embedding_dim": workload.hidden}, entity_constrainer=None)


def _training(workload: Workload, model: Any, train: torch.Tensor, is_tuned: bool) -> Callable:
    """The steps of its two loops. `tuned` scores a query once for all its negatives."""
    optimiser = torch.optim.Adam(model.parameters(), LR, fused=is_tuned)
    sizes = {"num_entities": model.num_entities, "num_relations": model.num_relations}
    sampler = sampling.BasicNegativeSampler(
        mapped_triples=train, num_negs_per_pos=NEGATIVES, **sizes
    )
    adversarial, softmax = losses.NSSALoss(MARGIN), losses.CrossEntropyLoss()
    batches = itertools.cycle(train[torch.randperm(len(train))].split(workload.batch_size)[:-1])

    def loss_of(batch: torch.Tensor) -> torch.Tensor:
        if workload.model == "distmult" and is_tuned:  # its own score broadcasts, which is slow
            (entities,), (relations,) = model.entity_representations, model.relation_representations
            queries = entities(batch[:, 0]) * relations(batch[:, 1])
            return functional.cross_entropy(queries @ entities(None).T, batch[:, 2])
        if workload.model in AGAINST_ALL:
            scores = model.score_t(batch[:, :2])
            if is_tuned:
                return functional.cross_entropy(scores, batch[:, 2])
            return softmax.process_lcwa_scores(
                scores, torch.zeros_like(scores).scatter_(1, batch[:, 2:], 1)
            )
        if is_tuned:
            wrong = model.score_t(
                batch[:, :2], tails=torch.randint(model.num_entities, (len(batch), NEGATIVES))
            )
        else:
            wrong = model.score_hrt(sampler.sample(batch)[0].view(-1, 3)).view(len(batch), -1)
        return adversarial.process_slcwa_scores(model.score_hrt(batch), wrong)

    def run(count: int) -> None:
        for batch in itertools.islice(batches, count):
            optimiser.zero_grad()
            loss_of(batch).backward()
            optimiser.step()
            model.post_parameter_update()

    return run
