import os

import hypothesis
import jax
import pytest

from harness import environment, startup

environment.compile_hastily()
startup.collect_rarely()
jax.config.update("jax_numpy_rank_promotion", "raise")

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    """No test reads the user's data or cache. Workers share one cache of compiled programs."""
    base = tmp_path_factory.getbasetemp()
    os.environ["ZOO_CACHE"] = str(
        (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"
    )
    os.environ.pop("ZOO_DATA", None)
    environment.keep_compiled_programs()


@pytest.fixture
def x64():
    with jax.enable_x64():
        yield
