"""The worker and the `adbandit` command. Nothing here is a public API."""

import os

# Before numpy loads. On arrays this small, more threads finish no sooner and spin on the other cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
