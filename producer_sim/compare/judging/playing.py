"""Plays many runs, on all the cores if that is worth it, and shows how far it has got."""

import os
import signal
import tempfile
import threading
import time
from collections.abc import Generator, Iterator
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from multiprocessing import active_children, get_context, parent_process
from pathlib import Path

import numpy as np
from rich.progress import track

from consumer.cli.terminal import err, note
from producer_sim.worlds.arena import Played, World, play

CURVE_POINTS = 200
PARALLEL_BATCHES = 10_000  # Below this, starting processes costs more than it saves.
ADS_PER_BATCH = 40  # So many more ads cost as much as one more batch.
MOST_PROCESSES, MOST_TASKS = 8, 1_000
SECONDS_BETWEEN_LINES = 5  # Of progress, where there is no terminal to draw a bar on.
PLAYING = "Playing the policies"
LOST = "A process that played the policies was killed, perhaps for want of memory. The rest is played without it."

Job = tuple[str, int]  # A policy and a seed.


def curve_batches(world: World) -> list[int]:
    return np.unique(np.linspace(0, world.batches - 1, CURVE_POINTS).round().astype(int)).tolist()


def play_all(world: World, jobs: list[Job]) -> list[Played]:
    with closing(_outcomes(world, jobs)) as outcomes:
        if err.is_terminal:
            return list(track(outcomes, PLAYING, len(jobs), console=err, transient=True))
        return list(_with_lines_of_progress(outcomes, len(jobs)))


def _with_lines_of_progress(outcomes: Iterator[Played], total: int) -> Iterator[Played]:
    note(f"{PLAYING}: {total:,} runs in all.")
    last_said = time.monotonic()
    for done, outcome in enumerate(outcomes, 1):
        if time.monotonic() - last_said >= SECONDS_BETWEEN_LINES:
            note(f"{PLAYING}: {done:,} of {total:,} runs are done.")
            last_said = time.monotonic()
        yield outcome


def _outcomes(world: World, jobs: list[Job]) -> Generator[Played, None, None]:
    """In the order of the jobs. Each has its own seed, so it makes no difference which process plays it."""
    done = 0
    if len(jobs) * world.batches * (1 + world.table.shape[1] // ADS_PER_BATCH) >= PARALLEL_BATCHES:
        try:
            with closing(_in_processes(world, jobs)) as outcomes:
                for outcome in outcomes:
                    done += 1
                    yield outcome
        except BrokenProcessPool:
            note(LOST)
    for job in jobs[done:]:
        yield _play(world, job)


def _play(world: World, job: Job) -> Played:
    outcome = play(world, *job)
    return outcome._replace(regret=outcome.regret[curve_batches(world)])


def _in_processes(world: World, jobs: list[Job]) -> Generator[Played, None, None]:
    """The table goes by file. A pipe would copy it for each process, and block for ever if that one were killed."""
    processes, others = min(os.cpu_count() or 1, MOST_PROCESSES), set(active_children())
    size = -(-len(jobs) // MOST_TASKS)
    shares = [jobs[start : start + size] for start in range(0, len(jobs), size)]
    with (
        tempfile.TemporaryDirectory(prefix="adbandit-") as folder,
        ProcessPoolExecutor(processes, get_context("spawn"), _exit_with_parent) as pool,
    ):
        table_file = Path(folder, "table.npy")
        np.save(table_file, world.table)
        without_table = replace(world, table=np.empty(0))
        try:
            with _deaf_to_ctrl_c():
                tasks = [pool.submit(_play_share, without_table, table_file, share) for share in shares]
            for task in tasks:
                yield from task.result()
        finally:  # The pool itself would wait for every run.
            for child in set(active_children()) - others:
                child.kill()


def _play_share(world: World, table_file: Path, jobs: list[Job]) -> list[Played]:
    world = replace(world, table=np.asarray(np.load(table_file, mmap_mode="r")))
    return [_play(world, job) for job in jobs]


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """Processes that start meanwhile stay deaf, from their first import on. This one hears it afterwards."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _exit_with_parent() -> None:
    def wait_and_exit() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait_and_exit, daemon=True).start()
