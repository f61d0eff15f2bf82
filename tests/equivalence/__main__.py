"""Plays the same journals through another commit and through the working tree, and lists every difference.

    python -m tests.equivalence main

Use it for a change that should alter no count, weight or verdict. The last release writes the journals, so both sides
can read them. Each side restores them, runs a worker, undoes what is pending and reshards.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from math import isclose
from pathlib import Path

from tests.support.data import ROOT
from tests.support.release import LAST_RELEASE, unpack_release

HERE = Path(__file__).parent
MOST_SHOWN = 40


def run_in(checkout, script, *arguments):
    command = [sys.executable, HERE / script, *map(str, arguments)]
    subprocess.run(command, cwd=checkout, env=os.environ | {"PYTHONPATH": str(checkout)}, check=True)


def compared(old, new, place=()):
    """Yields the place of every value, with None if both agree, and otherwise with the two."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() | new.keys()):
            yield from compared(old.get(key, "(absent)"), new.get(key, "(absent)"), (*place, key))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for number, pair in enumerate(zip(old, new, strict=True)):
            yield from compared(*pair, (*place, number))
    else:
        both_floats = isinstance(old, float) and isinstance(new, float)
        same = isclose(old, new, rel_tol=1e-9, abs_tol=1e-12) if both_floats else old == new
        yield place, None if same else (old, new)


def observations_of(commit, folder, apps):
    """They are kept in the folder, with the journals."""
    journals, observed = folder / f"journals-{apps}", folder / f"{commit}-{apps}.json"
    if not journals.exists():
        with tempfile.TemporaryDirectory() as checkout, tempfile.TemporaryDirectory(dir=folder) as draft:
            run_in(unpack_release(Path(checkout), LAST_RELEASE), "write_journals.py", draft, apps)
            Path(draft).rename(journals)
    if not observed.exists():
        with tempfile.TemporaryDirectory() as checkout:
            run_in(unpack_release(Path(checkout), commit), "observe.py", journals, observed)
    return journals, json.loads(observed.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("commit")
    parser.add_argument("--apps", type=int, default=20, help="So many under faults, and half as many over days.")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="Keeps the other commit's side for the next run.")
    options = parser.parse_args()
    commit = subprocess.check_output(["git", "rev-parse", options.commit], cwd=ROOT, text=True).strip()
    with tempfile.TemporaryDirectory() as scratch:
        journals, before = observations_of(commit, (options.keep or Path(scratch)).resolve(), options.apps)
        run_in(ROOT, "observe.py", journals, Path(scratch, "now.json"))
        values = list(compared(before, json.loads(Path(scratch, "now.json").read_text())))
    differences = [(place, pair) for place, pair in values if pair]
    for place, (old, new) in differences[:MOST_SHOWN]:
        print(f"{' / '.join(map(str, place))}\n  was: {old!s:.500}\n  now: {new!s:.500}")
    print(f"{len(differences):,} of {len(values):,} values differ.")
    sys.exit(bool(differences))


if __name__ == "__main__":
    main()
