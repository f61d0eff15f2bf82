"""A campaign and what it has learned, in the form that exports hold."""

from base64 import b64decode, b64encode
from collections.abc import Collection, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Annotated, Self

import numpy as np
import zstandard
from numpy.typing import ArrayLike
from pydantic import AfterValidator, Field, model_validator

from adbandit._money import as_decimal
from consumer.config.campaigns_file import CampaignSpec, Name
from consumer.config.files import Strict
from consumer.journal.ending import Ending
from consumer.journal.feature import VACANT, Feature
from policies.counts.churn import shelf
from policies.counts.churn.former import POOL_NAME
from policies.counts.delays import DELAY_SPANS_MS
from policies.counts.evidence import Counts
from policies.counts.history import CLOCK_QUORUM
from policies.counts.left_out.sifted import SiftedHistory
from policies.counts.orders import exact_micros
from policies.counts.parts.draws import DrawCounts
from policies.counts.parts.sales import Sales
from policies.counts.parts.segments import MAX_FEATURES, Segments

Count = Annotated[int, Field(ge=0, lt=2**53)]
ExactTotals = tuple[int, int, int, int]  # An ad's impressions, clicks, conversions and revenue in millionths.
RESTRICTED_BITS = 63
POOL_TABLE = "pool"  # What `counts` has for each ad, for all those on the shelf together.
VISITOR_TABLES, BUCKETS = 4, 512  # Of heavy visitors.
FILTER_WORDS = tuple(128 * 4**level for level in range(6))  # Of 64 bits each, from 1 KB to 1 MB.


class Tally(Strict):
    impressions: Count = 0
    clicks: Count = 0
    conversions: Count = 0
    revenue: Annotated[Decimal, Field(gt=-(10**15), lt=10**15, decimal_places=6)] = Decimal("0.00")

    @property
    def micros(self) -> int:
        return int(self.revenue.scaleb(6))

    @property
    def exact(self) -> ExactTotals:
        return self.impressions, self.clicks, self.conversions, self.micros

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.clicks > self.impressions:
            raise ValueError("there are more clicks than impressions")
        if self.conversions and not self.impressions:
            raise ValueError("there are conversions without impressions")
        return self


class Packed(Strict):
    """An array of 64-bit integers, compressed with zstd, in base64."""

    shape: list[Count]
    data: str

    @classmethod
    def of(cls, table: Counts) -> Self:
        return cls(shape=list(table.shape), data=b64encode(zstandard.compress(table.tobytes())).decode())

    def unpack(self) -> Counts:
        return np.frombuffer(zstandard.decompress(b64decode(self.data)), "<i8").reshape(self.shape)


class SeenFilters(Strict):
    """Who has seen a campaign; see learner/counts/seen_visitors.py."""

    visitors: Count
    filters: dict[Annotated[int, Field(ge=0, lt=len(FILTER_WORDS))], Packed]

    @model_validator(mode="after")
    def _whole(self) -> Self:
        with suppress(ValueError, zstandard.ZstdError):
            if all(packed.unpack().shape == (FILTER_WORDS[level],) for level, packed in self.filters.items()):
                return self
        raise ValueError("`seen` is damaged. It may be deleted")


def _whole_buckets(packed: Packed) -> Packed:
    with suppress(ValueError, zstandard.ZstdError):
        if packed.unpack().shape == (2, VISITOR_TABLES * BUCKETS):
            return packed
    raise ValueError("`heavy` is damaged. It may be deleted")


class ExportedHistory(Strict):
    starts: list[Count]
    # Each ad's impressions and clicks that are used, by period. Those of the ads on its shelf are in `tables`.
    counts: dict[Name, tuple[list[Count], list[Count]]]
    delays: Annotated[list[Count], Field(min_length=len(DELAY_SPANS_MS), max_length=len(DELAY_SPANS_MS))]
    latest: Annotated[list[Count], Field(min_length=CLOCK_QUORUM, max_length=CLOCK_QUORUM)]
    last_click_ms: Count
    level: Annotated[int, Field(ge=0, le=40)]
    features: Annotated[list[Feature], Field(max_length=MAX_FEATURES)] = []  # By place.
    tables: dict[str, Packed] = {}  # Those of its parts; see policies/counts/parts/.
    table_ads: list[Name] = []  # In the order that the tables have them.

    @model_validator(mode="after")
    def _well_formed(self) -> Self:
        lengths = {len(column) for columns in self.counts.values() for column in columns}
        if lengths - {len(self.starts)} or self.starts != sorted(set(self.starts)):
            raise ValueError("the periods must rise, and each ad needs a count for every one")
        return self

    @property
    def has_shelf(self) -> bool:
        return shelf.is_among(self.tables)

    @property
    def ads(self) -> Collection[str]:
        """Those on its shelf too."""
        return self.table_ads if self.has_shelf else self.counts

    def of_ads(self, ads: list[str]) -> SiftedHistory:
        tables = {name: packed.unpack() for name, packed in self.tables.items()}
        columns: list[ArrayLike]
        if self.has_shelf:
            kept = [self.counts[self.table_ads[place]] for place in shelf.kept_in(tables).tolist()]
            columns = [*kept, tables.pop(POOL_TABLE)]
        else:
            columns = [self.counts.get(ad, 0) for ad in ads]
        counts = np.zeros((len(self.starts), 2, len(columns)), np.int64)
        for column, own in enumerate(columns):
            counts.T[column] = own
        starts, delays, latest = np.array(self.starts, np.int64), np.array(self.delays), np.sort(self.latest)
        history = SiftedHistory(starts, counts, delays, latest, self.last_click_ms, self.level)
        places = {ad: place for place, ad in enumerate(ads)}
        history.take_tables(tables, np.array([places[ad] for ad in self.table_ads], np.int64))
        return history

    def check_tables(self, history: SiftedHistory) -> None:
        """Raises ValueError, whose message continues "it has", if they contradict the other counts."""
        totals = history.counts.sum(axis=0)  # Impressions and clicks, by column.
        names = [feature.name for feature in self.features if feature.name != VACANT]
        if len(set(names)) < len(names):
            raise ValueError("a feature twice")
        if segments := history.part(Segments):
            segments.check([len(feature.values) for feature in self.features], totals)
        draws = history.with_part(DrawCounts).draws(totals.shape[1])
        by_draw = draws.by_visitor, draws.by_probability
        if any(table is not None and np.any(table.sum(axis=2) > totals) for table in by_draw):
            raise ValueError("more counts by visitor or probability than in all")
        if draws.held_out_by_ad is not None and np.any(draws.held_out_by_ad.sum(axis=0) > totals):
            raise ValueError("more counts in the holdout than in all")
        _, ad_of_row, by_day = history.days.daily()
        for kind, by_ad in enumerate(history.shown_and_clicked()):
            if np.any(np.bincount(ad_of_row, by_day[:, kind], len(by_ad)) > by_ad):
                raise ValueError("more counts by day than in all")


class ExportedCampaign(Strict):
    definition: CampaignSpec
    declared: bool = True
    discarded_ms: Count | None = None  # When it was retired, if a worker is to delete it.
    paused: bool = False
    paused_ads: list[Name] = []
    ads: dict[Name, Tally] = {}
    history: ExportedHistory | None = None
    cut: Count | None = None  # Which cut of the input these counts were taken at.
    # The ad that each bit stands for, in the ids that say which ads were not eligible.
    restricted: Annotated[list[Name | None], Field(max_length=RESTRICTED_BITS)] | None = None
    seen: SeenFilters | None = None
    heavy: Annotated[Packed, AfterValidator(_whole_buckets)] | None = None  # See learner/counts/heavy_visitors.py.
    recent_shares: dict[Name, Count] = {}  # By ad; see learner/counts/recent_shares.py.
    excluded: list[tuple[Count, Count]] = []  # The start and the end of each stretch of hours, in Unix milliseconds.
    ending: Ending | None = None

    @model_validator(mode="after")
    def _history_adds_up(self) -> Self:
        if not self.history:
            return self
        differ = ValueError("the counts in `ads` differ from `history`. After editing them, delete `history`")
        if self.ads.keys() != set(self.history.ads):
            raise differ
        try:
            self.history.check_tables(history := self.history.of_ads(list(self.ads)))
        except (ValueError, KeyError, IndexError, zstandard.ZstdError) as error:
            raise ValueError(f"`history` is damaged, or from a later release: it has {error}") from None
        if [tally.exact for tally in self.ads.values()] != exact_totals(history):
            raise differ
        return self

    @classmethod
    def of(
        cls, definition: CampaignSpec, ads: list[str], history: SiftedHistory, features: Sequence[Feature] = ()
    ) -> Self:
        counts = dict(zip(history.column_names(ads), history.counts.T.tolist(), strict=True))
        tables = {name: Packed.of(table) for name, table in history.tables().items()}
        if history.shelf:
            tables[POOL_TABLE] = Packed.of(np.array(counts.pop(POOL_NAME), np.int64))
        return cls(
            definition=definition,
            ads={
                ad: Tally(impressions=impressions, clicks=clicks, conversions=conversions, revenue=as_decimal(micros))
                for ad, (impressions, clicks, conversions, micros) in zip(ads, exact_totals(history), strict=True)
            },
            history=ExportedHistory(
                starts=history.starts.tolist(),
                counts=counts,
                delays=history.delays.tolist(),
                latest=history.latest.tolist(),
                last_click_ms=history.last_click_ms,
                level=history.level,
                features=list(features),
                tables=tables,
                table_ads=ads if tables else [],
            ),
        )

    def in_words(self) -> str:
        impressions, clicks = (
            sum(getattr(tally, name) for tally in self.ads.values()) for name in ("impressions", "clicks")
        )
        return f"{impressions:,} impressions and {clicks:,} clicks"

    def history_of(self, ads: list[str]) -> SiftedHistory:
        """Counts that come without a history become one period, at time zero."""
        if self.history:
            return self.history.of_ads(ads)
        return undated_history([self.ads.get(ad, Tally()).exact for ad in ads])


def undated_history(totals: Sequence[ExactTotals]) -> SiftedHistory:
    """Of one period, at time zero."""
    counts = [[impressions for impressions, *_ in totals], [clicks for _, clicks, *_ in totals]]
    history = SiftedHistory(np.zeros(1, np.int64), np.array([counts], np.int64))
    if any(conversions or micros for *_, conversions, micros in totals):
        history.with_part(Sales).start_from([each[1:] for each in totals])
    return history


def exact_totals(history: SiftedHistory) -> list[ExactTotals]:
    """By ad."""
    rows = history.counted_totals().T.tolist()
    return [(shown, clicks, conversions, exact_micros(*revenue)) for shown, clicks, conversions, *revenue in rows]
