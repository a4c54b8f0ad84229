import numpy as np

from harness.experiment import recipe_for
from tests.graphs import random_weights
from zoo.checkpoint import Checkpoint
from zoo.configs import Pairs
from zoo.layout import Layout
from zoo.trained import TrainedModel
from zoo.twins import make_twin


def untrained(name, dataset, framework="linen", **settings):
    """With the same random weights in either framework."""
    recipe = recipe_for(name, dataset, {"hidden": 8} | settings)
    weights = random_weights(make_twin(recipe.config, "linen"))
    parts = (name, recipe.config, recipe.preprocessing, dataset.classes, weights, {})
    return TrainedModel(Checkpoint(*parts, layout=Layout.of(dataset)), framework)


def pairs_of(dataset):
    """A row for each pair, with its relation if it has one; and these as a model's keywords."""
    rows = dataset.pairs
    rows = np.column_stack([rows, dataset.labels]) if dataset.level == "triple" else rows
    return rows, {"pairs": Pairs(*rows.T)} if rows.size else {}
