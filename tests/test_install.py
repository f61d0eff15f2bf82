"""Installs the project as users do, in clean environments outside the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import unavailable
from tests.rigs import clean_environment
from tests.test_end_to_end import write_csv

ROOT = Path(__file__).parents[1]


def run(folder, *command, code=0):
    environment = {name: value for name, value in clean_environment().items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.mark.install
def test_from_a_wheel_without_the_simulator_and_from_git_with_it(tmp_path):
    if not (ROOT / ".git").exists():
        unavailable("this is not a git checkout")
    run(tmp_path, sys.executable, "-m", "venv", "--without-pip", "venv")
    bin, pip = tmp_path / "venv/bin", [sys.executable, "-m", "pip"]
    install = [*pip, "--python", bin / "python", "install", "--no-compile", "--constraint", ROOT / "constraints.txt"]
    run(tmp_path, *pip, "wheel", "--no-deps", ROOT)
    [wheel] = tmp_path.glob("*.whl")

    run(tmp_path, *install, wheel)
    assert "adbandit.journal" in run(tmp_path, bin / "adbandit", "topics")
    assert "Client" in run(tmp_path, bin / "python", "-c", "import adbandit, consumer.service; print(adbandit.Client)")
    assert "No module" in run(tmp_path, bin / "python", "-c", "import matplotlib", code=1)
    assert "`sim` extra" in run(tmp_path, bin / "adbandit-sim", "demo", code=1)

    file = write_csv(tmp_path / "ads.csv", 100)
    for source in (f"{wheel}[sim]", f"adbandit[sim] @ git+{ROOT.as_uri()}"):
        run(tmp_path, *pip, "--python", bin / "python", "uninstall", "--yes", "adbandit")
        run(tmp_path, *install, source)
        assert "adbandit.journal" in run(tmp_path, bin / "adbandit", "topics")
        assert "Best ad" in run(tmp_path, bin / "adbandit-sim", "demo", file)
