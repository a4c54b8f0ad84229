"""Settings for a process that the zoo owns."""

import atexit
import gc
import sys


def collect_rarely() -> None:
    """Importing and tracing make millions of objects, few of them garbage."""
    gc.set_threshold(200_000, 20, 100)
    atexit.register(_skip_final_collection)


def _skip_final_collection() -> None:
    """It takes half a second. Triton, however, prints every uncollected object as a leak."""
    if "triton" not in sys.modules:
        gc.freeze()
