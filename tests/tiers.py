"""`make test` takes a sample of the costly crossings; `make test-all` takes them whole."""

import pytest

from zoo.configs import FRAMEWORKS


def exhaustive(*values):
    """A case that only `make test-all` runs."""
    return pytest.param(*values, marks=pytest.mark.exhaustive)


def twins_in_turn(names, among=None):
    """Each name in each framework. The sample alternates, and skips names not `among` these."""
    cases = [
        (name, framework)
        if place % 2 == side and name in (among or names)
        else exhaustive(name, framework)
        for place, name in enumerate(names)
        for side, framework in enumerate(FRAMEWORKS)
    ]
    return pytest.mark.parametrize(("name", "framework"), cases)


def sampling(names, *sample):
    """A case for each `name`, of which `make test` takes only these."""
    assert set(sample) <= set(names)
    return pytest.mark.parametrize("name", [n if n in sample else exhaustive(n) for n in names])
