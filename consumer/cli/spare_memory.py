"""Returns freed memory to the system, in the commands that run on. They would otherwise stay at their peak."""

import ctypes
import gc
import sys
import threading
import time

PAUSE_SECONDS = 10
SHRUNK = 0.9  # Of the most objects that there have been since the last collection.


def keep_returning_memory() -> None:
    threading.Thread(target=_run, name="spare-memory", daemon=True).start()


def _run() -> None:
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None  # Only glibc has it.
    most = 0
    while True:
        time.sleep(PAUSE_SECONDS)
        blocks = sys.getallocatedblocks()
        most = max(most, blocks)
        if blocks < SHRUNK * most:
            # One object in Python's free lists or in its cache of attribute names keeps a whole arena in use.
            getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
            gc.collect()
            most = blocks
        if trim:
            trim(0)
