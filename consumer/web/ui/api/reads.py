"""Answers questions from the follower's shards, once those hold all that the journal held when the question came.

So a caller reads its own write, also from another `ui`, and gets a 503 and no old answer while Kafka is down.
"""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

from anyio import CapacityLimiter, to_thread

from adbandit._kafka.api import Cluster, Partition
from consumer.admin.status import undeclared
from consumer.admin.status.as_json import campaign_as_json
from consumer.admin.status.read import case_of
from consumer.config.campaigns_file import CampaignSpec
from consumer.config.settings import Settings
from consumer.journal.hashing import shard_of
from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.join.ledger import as_shown
from consumer.learner.join.strays import Names, Stray
from consumer.pages import listing
from consumer.results.attention.lookout import overview_of
from consumer.storage.topics import Layout, layout_if_any
from consumer.web.http.errors import ApiError
from consumer.web.ui.api.desk import Desk, Errand
from consumer.web.ui.briefs import Briefs, VerdictsPendingError
from consumer.web.ui.follower import JournalFollower

CATCH_UP_SECONDS, LOOK_SECONDS = 10, 0.005
READS_AT_ONCE = 4
VERDICT_SECONDS = 5  # For those that are missing. A program can ask again.

T = TypeVar("T")
Question = Callable[[Cluster], Any]


class JournalEnds(NamedTuple):
    layout: Layout
    ends: dict[int, int]  # By shard, for the readable ones.


class SelectedRows(NamedTuple):
    rows: list[listing.ListRow]
    verdict_lag_seconds: float | None  # The longest among those that decided on the rows. None if verdicts did not.


class CurrentResult(NamedTuple):
    entry: dict[str, Any]
    complete_until_ms: int  # 0 if that is not known yet.


def not_found(name: str) -> ApiError:
    return ApiError(404, "not_found", f"There is no campaign {name!r}.")


def served(name: str, campaign: Campaign | None) -> Campaign:
    if not campaign or campaign.discarded_ms is not None:
        raise not_found(name)
    if not campaign.declared:
        raise ApiError(404, "not_found", f"{name!r} is retired. A PUT or `adbandit undo` brings it back.")
    return campaign


class Questions(Desk[Question]):
    """Kafka is asked once for all who ask the same."""

    def work(self, errands: list[Errand[Question]]) -> None:
        if self.has_failed and not errands:
            self.line.cluster.brokers()  # To hear when Kafka is back.
        answers: dict[Question, Any] = {}
        for errand in filter(Errand.begin, errands):
            if errand.wish not in answers:
                answers[errand.wish] = errand.wish(self.line.cluster)
            errand.outcome.set_result(answers[errand.wish])


class Reads:
    def __init__(self, follower: JournalFollower, briefs: Briefs, questions: Questions, settings: Settings) -> None:
        self._follower, self._briefs, self._questions, self._settings = follower, briefs, questions, settings
        self._limiter = CapacityLimiter(READS_AT_ONCE)

    async def rows(self, selection: listing.Selection) -> SelectedRows:
        journal = await self._questions.ask(self._journal_ends)
        if not journal:
            return SelectedRows([], None)
        await self._wait_for(journal, list(range(journal.layout.shards)))
        return await self._in_thread(self._rows, selection, journal.layout.shards)

    async def definition(self, name: str) -> CampaignSpec:
        return await self._in_thread(self._definition, name, await self._shard_of(name))

    async def result(self, name: str) -> CurrentResult:
        number = await self._shard_of(name)
        strays = await self._in_thread(self._unnamed_strays, name, number)
        names = {}
        if strays:
            names = await self._questions.ask(partial(undeclared.names_of, settings=self._settings, strays=strays))
        return await self._in_thread(self._result, name, number, names)

    async def _in_thread(self, work: Callable[..., T], *arguments: Any) -> T:
        return await to_thread.run_sync(work, *arguments, limiter=self._limiter)

    def _journal_ends(self, cluster: Cluster) -> JournalEnds | None:
        layout = layout_if_any(cluster, self._settings)
        if not layout:
            return None
        ends = cluster.end_offsets([Partition(layout.journal.name, number) for number in layout.readable_shards])
        return JournalEnds(layout, {partition.number: end for partition, end in ends.items()})

    async def _shard_of(self, name: str) -> int:
        """Returns once that shard is up to date."""
        journal = await self._questions.ask(self._journal_ends)
        if not journal:
            raise not_found(name)
        number = shard_of(name, journal.layout.shards)
        await self._wait_for(journal, [number])
        return number

    async def _wait_for(self, journal: JournalEnds, numbers: list[int]) -> None:
        journal.layout.require(numbers)
        follower, journal_id = self._follower, journal.layout.journal.id
        deadline = follower.clock.monotonic() + CATCH_UP_SECONDS
        while not all(follower.has_read(journal_id, number, journal.ends[number]) for number in numbers):
            if follower.clock.monotonic() > deadline:
                problem = follower.freshness().problem
                cause = problem.text if problem else "This server is still reading the journal. Try again."
                raise ApiError(503, "unavailable", cause)
            await asyncio.sleep(LOOK_SECONDS)

    def _rows(self, selection: listing.Selection, shards: int) -> SelectedRows:
        self._follower.poster.note_a_look()
        entries = self._follower.entries_now(range(shards))
        rows = selection.searched(listing.rows_of(entries, self._briefs.known, self._follower.clock.now_ms()))
        if not selection.goes_by_verdicts:
            return SelectedRows(selection.of(rows), None)
        try:
            rows = self._briefs.completed(rows, VERDICT_SECONDS)
        except VerdictsPendingError as error:
            raise ApiError(503, "unavailable", str(error)) from None
        return SelectedRows(selection.of(rows), max((row.lag_seconds for row in rows), default=0))

    def _definition(self, name: str, number: int) -> CampaignSpec:
        with self._follower.holding(number) as shard:
            return served(name, shard.catalog.existing(name)).spec

    def _unnamed_strays(self, name: str, number: int) -> dict[int, Stray]:
        with self._follower.holding(number) as shard:
            return undeclared.unnamed_of(shard, served(name, shard.catalog.existing(name)))

    def _result(self, name: str, number: int, stray_names: dict[int, Names]) -> CurrentResult:
        with self._follower.holding(number) as shard:
            campaign = served(name, shard.catalog.existing(name))
            shard.strays.name(stray_names)
            overview = overview_of(shard, name)
            undeclared.enter_in_ledgers(undeclared.commonest([shard], name), {name: overview})
            case = case_of(shard, campaign, self._follower.clock.now_ms())
            with_sales, complete_until_ms = self._follower.reads_sales, shard.watermarks.complete_until()
        result = case.result()
        ledger = as_shown(overview.ledger, with_sales)
        return CurrentResult(campaign_as_json(result, [*overview.troubles, *result.faults], ledger), complete_until_ms)
