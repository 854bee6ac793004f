"""Settings for a process that is all ours. A program that embeds the library keeps its own."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_KEPT_BYTES = 30 << 20
_YOUNG_OBJECTS = 10_000  # between collections: at Python's 700, a fit's own pass for lasting ones


@contextmanager
def starting() -> Iterator[None]:
    """Around the imports: what is made there lasts, so the collector can pass it by."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, and none is used
    gc.disable()
    try:
        # Freeing a large block tells glibc to keep that much, not to return each batch's memory.
        bytes(_KEPT_BYTES)
        yield
    finally:
        gc.freeze()
        gc.set_threshold(_YOUNG_OBJECTS)
        gc.enable()
