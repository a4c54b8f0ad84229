"""The stopwatch, for the zoo and its peers alike. `run(n)` makes n calls and waits for them."""

import time
from collections.abc import Callable


def ms_per_call(run: Callable[[int], None], count: int) -> float:
    began = time.perf_counter()
    run(count)
    return 1e3 * (time.perf_counter() - began) / count
