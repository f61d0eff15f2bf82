"""Shows the campaigns learning while they run: a line for each stretch of visitors, as soon as all have served it."""

from collections.abc import Sequence
from typing import NamedTuple

from consumer.cli.terminal import say
from policies.counts.evidence import Flags
from producer_sim.drivers.player import Player

MILESTONES = (0.01, 0.025, 0.05, 0.1, 0.2, 0.4, 0.7, 1)  # Parts of the run. Most is learned early.
BAR_WIDTH = 6


class Tally(NamedTuple):
    served: int = 0
    best: int = 0  # Those who were shown their best ad.


class Learning:
    def __init__(self, players: Sequence[Player], is_best: Flags, batch: int) -> None:
        """`is_best` has the shape of a player's `shown`."""
        self._players, self._is_best = players, is_best
        rounds = players[0].rounds
        self._ends = sorted(
            {min(rounds, batch * max(1, round(part * rounds / batch))) for part in MILESTONES} | {rounds}
        )
        # For each player, at the start and at each end that it has passed.
        self._tallies = [[Tally()] for _ in players]
        self._lines_printed = 0

    def start(self, heading: str) -> None:
        say(heading)
        self._print("visitors", [player.label for player in self._players])

    def step(self) -> None:
        for player, tallies in zip(self._players, self._tallies, strict=True):
            while len(tallies) <= len(self._ends) and player.served >= self._ends[len(tallies) - 1]:
                tallies.append(Tally(player.served, int(player.shown[self._is_best].sum())))
        while all(len(tallies) > self._lines_printed + 1 for tallies in self._tallies):
            at = self._lines_printed
            cells = [_share(tallies[at], tallies[at + 1]) for tallies in self._tallies]
            self._print(f"to {self._ends[at]:,}", cells)
            self._lines_printed += 1

    def _print(self, first: str, cells: Sequence[str]) -> None:
        widths = [max(len(player.label), len("100% ") + BAR_WIDTH) for player in self._players]
        first_width = max(len("visitors"), len(f"to {self._ends[-1]:,}"))
        columns = [cell.ljust(width) for cell, width in zip(cells, widths, strict=True)]
        say("  ".join([first.ljust(first_width), *columns]).rstrip())


def _share(before: Tally, after: Tally) -> str:
    if after.served == before.served:
        return "-"
    share = (after.best - before.best) / (after.served - before.served)
    return f"{share:4.0%} {'#' * round(BAR_WIDTH * share)}"
