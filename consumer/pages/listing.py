"""The list of campaigns: searched, sorted and paged."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from adbandit._errors import AdbanditError
from consumer.pages import verdicts
from consumer.pages.links import url
from consumer.results.counted import Counted
from consumer.results.overview import Overview
from consumer.results.result import Result
from policies.answers.estimate import Estimate
from policies.rewards import DEFAULT_REWARD
from policies.rewards.reward import Reward


class Brief(NamedTuple):
    """What the list keeps of a result."""

    badge: verdicts.Badge
    leader: str | None = None
    gain: Estimate | None = None
    reward: Reward = DEFAULT_REWARD
    currency: str | None = None
    faults: tuple[str, ...] = ()
    chance_best: float | None = None
    expected_loss: float | None = None
    control: str | None = None  # What the gain is against, if not an even split.
    counts: Counted | None = None  # Those of its result, if it has others from after its end.

    @classmethod
    def of(cls, result: Result) -> "Brief":
        finding, gain, campaign = result.answers.finding, result.answers.gain, result.campaign
        leader = None if finding.too_early else finding.leader
        badge = verdicts.FAILED if result.answers_fault else verdicts.badge(finding)
        brief = cls(badge, leader, gain and gain.estimate, campaign.reward, campaign.currency, tuple(result.faults))
        return brief._replace(
            chance_best=finding.chance_best, expected_loss=finding.expected_loss, control=campaign.control
        )


class Listed(NamedTuple):
    overview: Overview
    paused: bool
    ads: int
    revision: object  # Changes whenever its result may have.
    ended: bool = False


class ListRow(NamedTuple):
    entry: Listed
    brief: Brief


LONGEST_SEARCH = 500  # Characters.
UNKNOWN, UNSEEN = Brief(verdicts.PENDING), Brief(verdicts.NO_EVENTS)
# Each key gives the order that a first click on its column should give.
SORTS: dict[str, Callable[[Overview, Brief], Any]] = {
    "recent": lambda own, _: own.busiest_first,
    "name": lambda own, _: own.name.casefold(),
    "verdict": lambda _, brief: verdicts.ORDER.index(brief.badge.kind),
    "gain": lambda _, brief: -brief.gain.amount if brief.gain else float("inf"),
    "impressions": lambda own, _: -own.impressions,
    "rate": lambda own, _: -own.clicks / max(own.impressions, 1),
    "revenue": lambda own, _: -own.revenue,
}
FILTERS: dict[str, Callable[[Overview, Brief], bool]] = {
    "": lambda *_: True,
    "attention": lambda own, brief: bool(own.troubles or brief.faults),
    "winner": lambda _, brief: brief.badge.kind == "winner",
    "open": lambda _, brief: brief.badge.kind == "open",
}


@dataclass(frozen=True)
class Selection:
    search: str = ""
    sort: str = ""  # A leading minus turns the order round.
    show: str = ""

    def __post_init__(self) -> None:
        if len(self.search) > LONGEST_SEARCH:
            raise AdbanditError(f"The search is over the limit of {LONGEST_SEARCH} characters.")
        if self.column not in SORTS:
            raise AdbanditError(f"`sort` must be one of {', '.join(SORTS)}, and not {self.sort!r}.")
        if self.show not in FILTERS:
            raise AdbanditError(f"`show` must be one of {', '.join(filter(None, FILTERS))}, and not {self.show!r}.")

    @property
    def column(self) -> str:
        return self.sort.removeprefix("-") or "recent"

    def url(self, **changes: object) -> str:
        return url("/", {"q": self.search, "sort": self.sort, "show": self.show}, **changes)

    def searched(self, rows: Iterable[ListRow]) -> list[ListRow]:
        found = list(rows)
        for word in set(self.search.casefold().split()):
            found = [row for row in found if word in row.entry.overview.name.casefold()]
        return found

    def of(self, rows: Iterable[ListRow]) -> list[ListRow]:
        keep, key = FILTERS[self.show], SORTS[self.column]
        found = [row for row in self.searched(rows) if keep(row.entry.overview, row.brief)]
        return sorted(found, key=lambda row: key(row.entry.overview, row.brief), reverse=self.sort.startswith("-"))


def rows_of(entries: Mapping[str, Listed], briefs: Mapping[str, Brief]) -> list[ListRow]:
    return [_row(entry, briefs.get(name, UNKNOWN)) for name, entry in entries.items()]


def _row(entry: Listed, brief: Brief) -> ListRow:
    if not entry.overview.impressions:
        return ListRow(entry, UNSEEN)
    if brief.counts:
        entry = entry._replace(overview=entry.overview._replace(**brief.counts._asdict()))
    return ListRow(entry, brief)


def tally(rows: list[ListRow]) -> dict[str, int]:
    """How many each filter lets through."""
    return {name: sum(keep(row.entry.overview, row.brief) for row in rows) for name, keep in FILTERS.items()}
