"""The code of an earlier release, to run beside today's."""

import runpy
import subprocess

from tests.support.data import ROOT
from tests.support.needs import unavailable

RELEASES = {"0.1.0": "52362eb", "0.2.0": "3caff1c"}
LAST_RELEASE = RELEASES["0.2.0"]


def unpack_release(folder, commit):
    """Python finds that code first in a process that starts in the folder."""
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    if archive.returncode:
        unavailable(f"this checkout lacks commit {commit}")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


def old_menus(folder):
    """A function from a recommendation to the menu that the last release's client draws from."""
    menu = runpy.run_path(f"{unpack_release(folder, LAST_RELEASE)}/adbandit/_draw.py")["Menu"]
    return lambda message: menu(message["campaign"], message["weights"], message["holdout"])
