import re
import subprocess
import sys
import tomllib
from importlib.metadata import version

import pytest

from tests.support.data import ROOT
from tests.support.rigs import run_command

pytestmark = pytest.mark.heavy


@pytest.mark.parametrize("program", ["adbandit", "adbandit-sim"])
def test_version(program):
    assert run_command(program, "--version").stdout == f"{program} {version('adbandit')}\n"


def test_the_changelog_begins_with_this_version():
    newest = re.findall("^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[0]
    assert newest == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]


def test_without_its_extra_the_simulator_gives_its_version_and_nothing_else():
    script = "import sys; sys.modules['jinja2'] = None; from producer_sim.__main__ import main; main()"
    asked, demo = (
        subprocess.run([sys.executable, "-c", script, argument], capture_output=True, text=True)
        for argument in ("--version", "demo")
    )
    assert (asked.returncode, asked.stdout) == (0, f"adbandit-sim {version('adbandit')}\n")
    assert demo.returncode == 1
    assert "`sim` extra" in demo.stderr
