"""Scores, the adversarial loss and ranks against PyKEEN; metrics against scikit-learn."""

import numpy as np
import pytest

import zoo
from harness.experiment import Experiment
from harness.tasks import metrics
from tests.graphs import assert_close
from tests.harness.test_pairs import tables_of
from tests.ops.test_triples import complex_
from zoo import ops

torch = pytest.importorskip("torch")
sklearn = pytest.importorskip("sklearn.metrics")


@pytest.fixture
def pykeen(tmp_path, monkeypatch):
    monkeypatch.setenv("PYSTOW_HOME", str(tmp_path))  # it makes folders when it is imported
    pytest.importorskip("pykeen.pipeline")
    return pytest.importorskip("pykeen")


@pytest.mark.usefixtures("x64")
def test_scores(pykeen):
    h, r, t = np.random.default_rng(0).normal(size=(3, 9, 8))
    modules, angles = pykeen.nn.modules, r[:, :4]

    def theirs(interaction, *rows):
        return interaction(*map(torch.tensor, rows))

    # Its RotatE takes the L2 norm of all coordinates, which for one coordinate is the modulus.
    rotated = (complex_(h), np.exp(1j * angles), complex_(t))
    expected = {
        "transe": theirs(modules.TransEInteraction(p=1), h, r, t),
        "distmult": theirs(modules.DistMultInteraction(), h, r, t),
        "complex": theirs(modules.ComplExInteraction(), *map(complex_, (h, r, t))),
        "rotate": theirs(modules.RotatEInteraction(), *(x[..., None] for x in rotated)).sum(1),
    }
    for name, scores in expected.items():
        assert_close(
            ops.score_rows(name, ops.query(name, h, angles if name == "rotate" else r), t), scores
        )


def test_the_adversarial_loss(pykeen):
    task = Experiment(
        "rotate", zoo.load_dataset("umls"), "linen", {"margin": 3, "temperature": 0.5}
    ).task
    scores = np.random.default_rng(0).uniform(-6, 0, (9, 5)).astype(np.float32)
    ours = task._against_negatives(scores[:, 0], scores[:, 1:], np.ones((9, 4), bool))
    theirs = pykeen.losses.NSSALoss(3, 0.5).process_slcwa_scores(
        *torch.tensor(scores).split([1, 4], 1)
    )
    assert_close(ours.mean(), theirs, 1e-6)


def test_filtered_evaluation_with_ties(pykeen):
    data = zoo.load_dataset("umls")
    experiment = Experiment("distmult", data, "linen", {"hidden": 4, "reciprocal": False})
    _, inputs, output = tables_of(experiment)
    output = output._replace(
        embeddings=(4 * output.embeddings).round(), relations=(4 * output.relations).round()
    )
    triples = torch.tensor(np.insert(data.pairs, 1, data.labels, axis=1)).long()
    factory = pykeen.triples.CoreTriplesFactory.create(triples, 135, 46)
    model = pykeen.models.DistMult(triples_factory=factory, embedding_dim=4, random_seed=0)
    tables = (*model.entity_representations, *model.relation_representations)
    for table, rows in zip(tables, (output.embeddings, output.relations[:46]), strict=True):
        next(table.parameters()).data = torch.tensor(np.array(rows))
    test, evaluator = triples[data.splits[0].test], pykeen.evaluation.RankBasedEvaluator()
    theirs = evaluator.evaluate(model, test, 64, use_tqdm=False, additional_filter_triples=triples)
    ranks = experiment.task.ranks(output, inputs.test)
    for name, ours in (
        {"mrr": experiment.task.score(ranks).metric} | experiment.task.details(ranks)
    ).items():
        assert ours == pytest.approx(theirs.get_metric(f"both.realistic.{name}"), abs=1e-6)


def test_average_precision_and_f1():
    random = np.random.default_rng(0)
    logits, flags = (
        random.integers(-2, 3, (200, 4)).astype(np.float32),
        random.random((200, 4)) < 0.4,
    )
    expected = sklearn.average_precision_score(flags[:, 0], logits[:, 0])
    assert metrics.average_precision(logits[:, 0], flags[:, 0]) == pytest.approx(expected)
    for labels, said in ((flags * 1.0, logits > 0), (flags.argmax(1), logits.argmax(1))):
        for kind in ("macro", "micro"):
            expected = sklearn.f1_score(labels, said, average=kind)
            assert metrics.f1(logits, labels, macro=kind == "macro") == pytest.approx(expected)
