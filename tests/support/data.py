"""Files for tests to read."""

import json
import os
from pathlib import Path

import numpy as np

from producer_sim.compare.reading.matrix import synthetic

ROOT = Path(__file__).parents[2]
CASES = ROOT / "tests" / "producer_sim" / "cases"  # Invented numbers, in the layouts of real reports and logs.
# Public data sets that the project may not ship. docs/policies.md says where to get them.
DATA = Path(os.environ.get("ADBANDIT_TEST_DATA") or ROOT.parent / "shared" / "data")


def write_csv(path, rounds):
    matrix = synthetic(rounds)
    np.savetxt(path, matrix.cells, "%d", ",", header=",".join(matrix.ads), comments="")
    return path


def save(tmp_path, text):
    (tmp_path / "ads.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return tmp_path / "ads.csv"


def fixture(name):
    """What a released version stored."""
    return json.loads((ROOT / "tests/fixtures" / name).read_text(encoding="utf-8"))
