"""What context earns and costs, beside two peers, and how often its answers are wrong. Needs no broker.

python -m benchmarks.context [regret] [peers] [answers] [limits]
"""

import json
import subprocess
import sys
import time
from dataclasses import replace
from functools import cache
from multiprocessing.pool import Pool
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.on_kafka.lab import peers_python
from benchmarks.tables import print_tables, ratio, row
from policies.context.advice import advise
from policies.counts.history import NO_CLICK, History
from policies.counts.parts.segments import PLACES
from producer_sim.worlds.underway import START_MS
from tests.support.data import DATA
from tests.worlds import audiences, visits

RUNS = dict.fromkeys(audiences.NAMES, 40) | {"irrelevant": 300, "base": 300, "simpson": 100, "adult": 10}
PEER_RUNS = 3
PEERS = {
    "Vowpal Wabbit": ["--squarecb --gamma_scale 100 -l 0.01", "--squarecb --gamma_scale 1000 -l 0.01"],
    "LinUCB": ["0.02", "0.07", "0.2"],
}


@cache
def adult() -> audiences.Population:
    """There is an ad for each of the commonest occupations. It gets 11% from people who have it, and 1% from others."""
    people = pd.read_csv(DATA / "adult.csv")
    people = people.assign(age=np.digitize(people.age, [30, 40, 50]), hr_per_week=people.hr_per_week > 40)
    ranks = people.apply(lambda column: column.value_counts().index.get_indexer(column))
    ranks, features = ranks[ranks.occupation < audiences.ADS], ["education", "type_employer", "age", "hr_per_week"]
    table = ranks.groupby(features).occupation.value_counts().unstack(fill_value=0)
    counts = table.to_numpy(np.float64)
    rates = 0.01 + 0.1 * counts / counts.sum(axis=1, keepdims=True)
    return audiences.Population(features, np.array(table.index.tolist()), rates, counts.sum(axis=1) / counts.sum())


def world(name: str, run: int) -> audiences.Population:
    return adult() if name == "adult" else audiences.population(name, run)


def pair(name: str, run: int) -> list[float]:
    return [visits.regret(world(name, run), run, with_context) for with_context in (True, False)]


def regret_table(pool: Pool, scale: float) -> None:
    row("world", "runs", "without context", "with it", "ratio of means")
    for name, runs in RUNS.items():
        ours, plain = np.array(pool.starmap(pair, [(name, n) for n in range(max(2, round(runs * scale)))], 1)).T
        row(name, len(ours), f"{plain.mean():,.0f}", f"{ours.mean():,.0f}", ratio(lambda x: x.mean(-1), ours, plain))


def peer_regret(python: Path, name: str, run: int, peer: str, setting: str) -> float:
    script = Path(__file__).parent / "peers" / "contextual.py"
    job = json.dumps([sys.path, name, run, peer, setting])
    return float(subprocess.check_output([python, script, job]).splitlines()[-1])


def peers_table(pool: Pool, scale: float) -> None:
    """Each peer gets the best of its settings in each world, chosen in hindsight."""
    python = peers_python("contextual")
    row("world", "adbandit", *PEERS)
    for name in [name for name in RUNS if name not in ("segment change", "late clicks")]:
        ours, plain = np.mean(pool.starmap(pair, [(name, run) for run in range(PEER_RUNS)], 1), axis=0)
        cells = []
        for peer, settings in PEERS.items():
            jobs = [(python, name, run, peer, setting) for setting in settings for run in range(PEER_RUNS)]
            cells.append(np.reshape(pool.starmap(peer_regret, jobs, 1), (-1, PEER_RUNS)).mean(axis=1).min())
        row(name, *(f"{each / plain:.2f}" for each in (ours, *cells)))


def answers(name: str, run: int) -> list[float]:
    alike = name == "equal ads"
    population = audiences.population("base" if alike else name, 10_000 + run, ad_spread=0 if alike else 0.3)
    campaign, claimed, named = visits.Campaign(replace(population, batches=60, batch=6000), 10_000 + run), False, False
    for number in campaign.play():
        if number % 3 == 2:
            found = campaign.answers()
            claimed |= any(feature.matters for feature in found.context.values())
            named |= found.finding.winner is not None
    clicks, low, high = found.gain.estimate
    held = low - 1e-6 <= campaign.gain <= high + 1e-6
    return [claimed, named, held, (clicks - campaign.gain) / campaign.timeline.clicks.sum()]


def answers_table(pool: Pool, scale: float) -> None:
    row("world", "runs", "a feature is ever said to matter", "a winner is ever named", "gain held", "its mean error")
    for name, runs in {"equal ads": 100, "base": 100, "simpson": 100, "one": 50, "additive": 50, "pair": 50}.items():
        results = pool.starmap(answers, [(name, n) for n in range(max(2, round(runs * scale)))], 1)
        *shares, error = np.mean(results, axis=0)
        row(name, len(results), *(f"{share:.0%}" for share in shares), f"{error:+.1%}")


def limits_table(pool: Pool, scale: float) -> None:
    row("features and values", "ads", "megabytes after a month", "milliseconds for a recommendation")
    for sizes, ads in (([3, 20, 4], 10), ([250] * 8, 20)):
        random, history, count = np.random.default_rng(0), History(), 20_000
        for hour in range(0, 30 * 24, 3):
            codes = np.zeros((count, PLACES), np.uint8)
            codes[:, : len(sizes)] = 1 + (random.random((count, len(sizes))) ** 2 * sizes).astype(np.uint8)
            shown, times = random.integers(0, ads, count), np.full(count, START_MS + hour * 3_600_000)
            history.add(shown, times, np.full(count, NO_CLICK), codes=codes)
            clicked = random.random(count) < 0.02 * (1 + (codes[:, 0] % ads == shown))
            history.add(shown[clicked], times[clicked], 0 * times[clicked], codes=codes[clicked])
        began = time.process_time()
        advise(history.timeline(slice(None), range(len(sizes))))
        seconds, size = time.process_time() - began, sum(table.nbytes for table in history.tables().values())
        row(sizes, ads, f"{size / 1e6:.1f}", f"{seconds * 1000:.0f}")


TABLES = {"regret": regret_table, "peers": peers_table, "answers": answers_table, "limits": limits_table}


if __name__ == "__main__":
    print_tables(TABLES)
