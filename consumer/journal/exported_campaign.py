"""A campaign and what it has learned, in the form that exports hold."""

from base64 import b64decode, b64encode
from collections.abc import Sequence
from decimal import Decimal
from typing import Annotated, Self

import numpy as np
import zstandard
from pydantic import Field, model_validator

from adbandit._money import as_decimal
from consumer.config.campaigns_file import CampaignSpec, Name
from consumer.config.files import Strict
from consumer.journal.feature import VACANT, Feature
from policies.counts.evidence import Counts, Draws
from policies.counts.history import CLOCK_QUORUM, DELAY_SPANS_MS, History
from policies.counts.sales import exact_micros
from policies.counts.segments import MAX_FEATURES
from policies.counts.tags import SLOTS

Count = Annotated[int, Field(ge=0, lt=2**53)]
BySlot = Annotated[list[Count], Field(min_length=SLOTS, max_length=SLOTS)]


class Tally(Strict):
    impressions: Count = 0
    clicks: Count = 0
    conversions: Count = 0
    revenue: Annotated[Decimal, Field(gt=-(10**15), lt=10**15, decimal_places=6)] = Decimal("0.00")

    @property
    def micros(self) -> int:
        return int(self.revenue.scaleb(6))

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.clicks > self.impressions:
            raise ValueError("there are more clicks than impressions")
        if self.conversions and not self.clicks:
            raise ValueError("there are conversions without clicks")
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


class ExportedHistory(Strict):
    starts: list[Count]
    counts: dict[Name, tuple[list[Count], list[Count]]]  # Each ad's impressions and clicks, by period.
    delays: Annotated[list[Count], Field(min_length=len(DELAY_SPANS_MS), max_length=len(DELAY_SPANS_MS))]
    latest: Annotated[list[Count], Field(min_length=CLOCK_QUORUM, max_length=CLOCK_QUORUM)]
    last_click_ms: Count
    level: Annotated[int, Field(ge=0, le=40)]
    # Impressions and clicks: of the holdout by period, and of each ad by group of visitors and band of probability.
    held_out: tuple[list[Count], list[Count]] | None = None
    by_visitor: dict[Name, tuple[BySlot, BySlot]] | None = None
    by_probability: dict[Name, tuple[BySlot, BySlot]] | None = None
    features: Annotated[list[Feature], Field(max_length=MAX_FEATURES)] = []  # By place.
    tables: dict[str, Packed] = {}  # See History.tables.
    table_ads: list[Name] = []  # In the order that the tables have them.

    @model_validator(mode="after")
    def _well_formed(self) -> Self:
        lengths = {len(column) for columns in (*self.counts.values(), self.held_out or ()) for column in columns}
        if lengths - {len(self.starts)} or self.starts != sorted(set(self.starts)):
            raise ValueError("the periods must rise, and each ad needs a count for every one")
        for table in (self.by_visitor, self.by_probability):
            for ad, columns in (table or {}).items():
                if ad not in self.counts or np.any(np.sum(columns, axis=1) > np.sum(self.counts[ad], axis=1)):
                    raise ValueError(f"{ad!r} has more counts by visitor or probability than in all")
        return self


class ExportedCampaign(Strict):
    definition: CampaignSpec
    declared: bool = True
    paused: bool = False
    paused_ads: list[Name] = []
    ads: dict[Name, Tally] = {}
    history: ExportedHistory | None = None
    cut: Count | None = None  # Which cut of the input these counts were taken at.

    @model_validator(mode="after")
    def _history_adds_up(self) -> Self:
        if self.history:
            totals = {ad: (tally.impressions, tally.clicks) for ad, tally in self.ads.items()}
            if totals != {ad: (sum(n), sum(k)) for ad, (n, k) in self.history.counts.items()}:
                raise ValueError("the counts in `ads` differ from `history`. After editing them, delete `history`")
            try:
                history = self.history_of(list(self.ads)) if self.history.tables else History()
                if history.segments:
                    values = [len(feature.values) for feature in self.history.features]
                    history.segments.check(values, history.counts.sum(axis=0))
                names = [feature.name for feature in self.history.features if feature.name != VACANT]
                if len(set(names)) < len(names):
                    raise ValueError("a feature twice")
                _, ads, dated = history.days.known()
                for kind, totals in enumerate(history.counts.sum(axis=0)):
                    if np.any(np.bincount(ads, dated[:, kind], len(totals)) > totals):
                        raise ValueError("more counts by day than in all")
                sales = [(tally.conversions, tally.micros) for tally in self.ads.values()]
                if sales != (_sales_of(history) or [(0, 0)] * len(sales)):
                    raise ValueError("other conversions than `ads`. After editing those, delete `history`")
            except (ValueError, KeyError, IndexError, zstandard.ZstdError) as error:
                raise ValueError(f"`history` is damaged, or from a later release: it has {error}") from None
        return self

    @classmethod
    def of(cls, definition: CampaignSpec, ads: list[str], history: History, features: Sequence[Feature] = ()) -> Self:
        counts = dict(zip(ads, history.counts.T.tolist(), strict=True))
        held_out, *by_ad = history.draws
        by_visitor, by_probability = (
            t if t is None else dict(zip(ads, t.swapaxes(0, 1).tolist(), strict=True)) for t in by_ad
        )
        return cls(
            definition=definition,
            ads={
                ad: Tally(impressions=sum(n), clicks=sum(k), conversions=conversions, revenue=as_decimal(micros))
                for (ad, (n, k)), (conversions, micros) in zip(counts.items(), _sales_of(history), strict=True)
            },
            history=ExportedHistory(
                starts=history.starts.tolist(),
                counts=counts,
                delays=history.delays.tolist(),
                latest=history.latest.tolist(),
                last_click_ms=history.last_click_ms,
                level=history.level,
                held_out=None if held_out is None else held_out.T.tolist(),
                by_visitor=by_visitor,
                by_probability=by_probability,
                features=list(features),
                tables=(tables := {name: Packed.of(table) for name, table in history.tables().items()}),
                table_ads=ads if tables else [],
            ),
        )

    def in_words(self) -> str:
        impressions, clicks = (
            sum(getattr(tally, name) for tally in self.ads.values()) for name in ("impressions", "clicks")
        )
        return f"{impressions:,} impressions and {clicks:,} clicks"

    def history_of(self, ads: list[str]) -> History:
        """Counts that come without a history become one period, at time zero."""
        if not (saved := self.history):
            tallies = [self.ads.get(ad, Tally()) for ad in ads]
            totals = [[tally.impressions for tally in tallies], [tally.clicks for tally in tallies]]
            history = History(np.zeros(1, np.int64), np.array([totals], np.int64))
            if any(tally.conversions or tally.revenue for tally in tallies):
                history.with_sales().start_from([(t.clicks, t.conversions, t.micros) for t in tallies])
            return history
        counts = np.zeros((len(saved.starts), 2, len(ads)), np.int64)
        for place, ad in enumerate(ads):
            counts.T[place] = saved.counts.get(ad, 0)
        nothing = [[0] * SLOTS] * 2
        by_ad = (
            np.ascontiguousarray(np.swapaxes([table.get(ad, nothing) for ad in ads], 0, 1)) if table else None
            for table in (saved.by_visitor, saved.by_probability)
        )
        held_out = np.array(saved.held_out, np.int64).T.copy() if saved.held_out else None
        history = History(
            np.array(saved.starts, np.int64),
            counts,
            np.array(saved.delays),
            np.sort(saved.latest),
            saved.last_click_ms,
            saved.level,
            Draws(held_out, *by_ad),
        )
        places = {ad: place for place, ad in enumerate(ads)}
        tables = {name: packed.unpack() for name, packed in saved.tables.items()}
        history.take_tables(tables, np.array([places[ad] for ad in saved.table_ads], np.int64))
        return history


def _sales_of(history: History) -> list[tuple[int, int]]:
    return [(conversions, exact_micros(*revenue)) for conversions, *revenue in history.sales_by_ad().T.tolist()]
