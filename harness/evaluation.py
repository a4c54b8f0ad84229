"""Scoring a checkpoint."""

from typing import Any

from harness import environment
from harness.experiment import trainer_for
from harness.loop import Model
from harness.scores import scores_of, summary
from harness.training import training_for
from harness.transfer import apply_history
from zoo.data.tabular.roles import Roles
from zoo.own import label_of
from zoo.rereading import fitted, labelled_for
from zoo.resplitting import get_history
from zoo.trained import TrainedModel


def evaluate(trained: TrainedModel, data: Any, roles: Roles) -> dict[str, Any]:
    """Score a model on test rows that it was neither trained nor selected on.

    Args:
        trained: The model.
        data: A dataset's name, a path or an object; None for the model's training data.
        roles: The column options, which override those that the checkpoint stores.

    Returns:
        The record that `zoo eval --json` prints.
    """
    saved, framework = trained.checkpoint, trained.twin.framework
    dataset = labelled_for(saved, data, roles)
    restored = apply_history(saved, get_history(saved, dataset), dataset)
    dataset = fitted(saved, restored.dataset)
    sizes = {key: saved.origin[key] for key in ("batch_size", "fanout") if key in saved.origin}
    training = training_for(dataset.level)(**sizes)
    trainer = trainer_for(trained.twin, dataset, saved.config, training)
    splits = trainer.task.inputs(saved.config, saved.preprocessing, training)
    split = restored.split_index
    if split is None:
        split = saved.origin["split"] % len(splits)
    inputs = splits[split]
    inputs = inputs._replace(scaling=saved.scaling) if hasattr(inputs, "scaling") else inputs
    verdict = trainer.judge(Model(trained.params, trained.state), inputs)
    names = {"dataset": dataset.name, "model": label_of(saved.model), "framework": framework}
    run = {"seed": saved.origin["seed"], "split": split, **scores_of(verdict)}
    record = names | summary(trainer.task.metric, [run]) | environment.describe()
    return record | {"training_precision": saved.origin.get("training_precision")}
