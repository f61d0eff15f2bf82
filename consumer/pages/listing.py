"""The list of campaigns: searched, sorted and paged."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from adbandit._errors import AdbanditError
from consumer.pages import verdicts
from consumer.pages.links import url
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
    left_out_ahead: tuple[str, ...] = ()
    basis: object = None  # These two are those of the `Listed` that it was worked out for.
    revision: object = None
    made_ms: int = 0

    @classmethod
    def of(cls, result: Result) -> "Brief":
        finding, gain, campaign = result.answers.finding, result.answers.gain, result.campaign
        badge = verdicts.FAILED if result.answers_fault or result.why_no_verdict else verdicts.badge(finding)
        return cls(
            badge=badge,
            leader=finding.ahead_now,
            gain=gain.estimate if gain else None,
            reward=campaign.reward,
            currency=campaign.currency,
            faults=tuple(result.faults),
            chance_best=finding.chance_best,
            expected_loss=finding.expected_loss,
            control=campaign.control,
            left_out_ahead=tuple(finding.left_out_ahead),
        )


class Listed(NamedTuple):
    overview: Overview  # With the totals of its result.
    paused: bool
    ads: int
    basis: object  # Changes with each command and each end, after which an earlier verdict is void.
    revision: object  # Changes whenever its result may have.
    ended: bool = False
    was_reset: bool = False
    complete_until_ms: int = 0  # Its counts hold every event that reached Kafka before this. 0 if that is not known.


class ListRow(NamedTuple):
    entry: Listed
    brief: Brief
    lag_seconds: float = 0  # The age of its verdict, if events have come since.

    @property
    def is_pending(self) -> bool:
        return self.brief.badge == verdicts.PENDING

    @property
    def is_old(self) -> bool:
        """Whether it lags by more than the verdicts on a page that is being watched do."""
        return self.lag_seconds > USUAL_LAG_SECONDS


USUAL_LAG_SECONDS = 15
LONGEST_SEARCH = 500  # Characters.
# Each key gives the order that a first click on its column should give. A row with None is last in both directions.
SORTS: dict[str, Callable[[Overview, Brief], Any]] = {
    "recent": lambda overview, _: overview.busiest_first,
    "name": lambda overview, _: overview.name.casefold(),
    "verdict": lambda _, brief: verdicts.RANKS.get(brief.badge.kind),
    "gain": lambda _, brief: -brief.gain.amount if brief.gain else None,
    "impressions": lambda overview, _: -overview.impressions,
    "rate": lambda overview, _: -overview.clicks / overview.impressions if overview.impressions else None,
    "revenue": lambda overview, _: -overview.revenue if overview.revenue else None,
}
FILTERS: dict[str, Callable[[Overview, Brief], bool]] = {
    "": lambda *_: True,
    "attention": lambda overview, brief: bool(overview.troubles or brief.faults),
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

    @property
    def goes_by_verdicts(self) -> bool:
        return self.show in ("winner", "open") or self.column in ("verdict", "gain")

    def url(self, **changes: object) -> str:
        return url("/", {"q": self.search, "sort": self.sort, "show": self.show}, **changes)

    def place(self, page: int) -> str:
        """The query of that page of the list, which a campaign's page keeps for the way back."""
        return self.url(page=page if page > 1 else None).removeprefix("/").removeprefix("?")

    def searched(self, rows: Iterable[ListRow]) -> list[ListRow]:
        found = list(rows)
        for word in set(self.search.casefold().split()):
            found = [row for row in found if word in row.entry.overview.name.casefold()]
        return found

    def of(self, rows: Iterable[ListRow]) -> list[ListRow]:
        keep, key = FILTERS[self.show], SORTS[self.column]
        found = [row for row in self.searched(rows) if keep(row.entry.overview, row.brief)]
        keyed = [(key(row.entry.overview, row.brief), row) for row in found]
        ranked = [pair for pair in keyed if pair[0] is not None]
        ranked.sort(key=lambda pair: pair[0], reverse=self.sort.startswith("-"))
        return [row for _, row in ranked] + [row for rank, row in keyed if rank is None]


def rows_of(entries: Mapping[str, Listed], briefs: Mapping[str, Brief], now_ms: int) -> list[ListRow]:
    return [row_of(entry, briefs.get(name), now_ms) for name, entry in entries.items()]


def row_of(entry: Listed, brief: Brief | None, now_ms: int) -> ListRow:
    if not entry.overview.impressions:
        return ListRow(entry, Brief(verdicts.without_events(entry.was_reset, entry.ended)))
    if not brief or brief.basis != entry.basis:
        return ListRow(entry, Brief(verdicts.PENDING))
    lag_seconds = 0 if brief.revision == entry.revision else max(1, now_ms - brief.made_ms) / 1000
    return ListRow(entry, brief, lag_seconds)


def tally(rows: list[ListRow]) -> dict[str, int]:
    """How many each filter lets through."""
    return {name: sum(keep(row.entry.overview, row.brief) for row in rows) for name, keep in FILTERS.items()}
