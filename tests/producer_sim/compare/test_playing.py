"""The simulations: their size, and what becomes of them when a process is killed or interrupted."""

import os
import signal
import subprocess
import sys
from contextlib import closing, suppress
from multiprocessing import active_children

import numpy as np
import pytest

from producer_sim.compare.judging import playing
from producer_sim.compare.judging.runs import Plan, simulated
from producer_sim.worlds.arena import World, play
from tests.support.data import save
from tests.support.rigs import wait_for


@pytest.mark.parametrize(
    ("ads", "plan", "size"),
    [(2, Plan(runs=None, batch=10**6), (30, 10**6)), (2, Plan(), (1, 30_000)), (2000, Plan(runs=None), (3, 200_000))],
)
def test_the_defaults_shrink_with_many_ads(ads, plan, size):
    simulation = simulated({f"Ad {number}": 0.02 for number in range(ads)}, 6_000_000, plan)
    assert (simulation.runs, simulation.batch) == size


@pytest.mark.heavy
def test_a_killed_process_changes_no_result(monkeypatch, capsys):
    monkeypatch.setattr(playing, "PARALLEL_BATCHES", 0)
    world, jobs = World(np.full((200, 2), 0.1), 100), [("uniform", seed) for seed in range(60)]
    others = set(active_children())
    with closing(playing._outcomes(world, jobs)) as outcomes:
        played = [next(outcomes)]
        (set(active_children()) - others).pop().kill()
        played += outcomes
    assert [each.clicks for each in played] == [play(world, *job).clicks for job in jobs]
    assert playing.LOST in capsys.readouterr().err
    assert set(active_children()) <= others


@pytest.mark.heavy
def test_the_verdict_comes_before_the_simulation_and_ctrl_c_stops_that(tmp_path):
    file, scratch = save(tmp_path, "ad,impressions,clicks\nA,90000,900\nB,90000,300\n"), tmp_path / "scratch"
    scratch.mkdir()
    with subprocess.Popen(
        [sys.executable, "-m", "producer_sim", "compare", file, "--runs", "20000"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"TMPDIR": str(scratch)},
        start_new_session=True,
    ) as process:
        try:
            assert any("A is the winner" in line for line in process.stdout)
            assert "100,000 runs in all" in process.stderr.readline()
            wait_for(lambda: any(scratch.glob("*/table.npy")))
            os.killpg(process.pid, signal.SIGINT)
            _, errors = process.communicate(timeout=60)  # The pipes close only once every child has gone.
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == 130
    assert all(line.startswith(playing.PLAYING) for line in errors.strip().splitlines())
    assert not any(scratch.iterdir())
