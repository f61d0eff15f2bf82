"""The part of `check` that says how many orders by customer would count. A learner of its own works that out."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from consumer.config.campaigns_file import CampaignSpec, Counting
from consumer.config.files import counted
from consumer.journal.entry import Events, Section
from consumer.journal.rows import FEATURE_FIELDS, Kind, Rows, is_of, widened, with_fields
from consumer.learner.commands.declare import Declare
from consumer.learner.join.sales.order_book import Entry
from consumer.learner.outline import Outline
from consumer.learner.shard import Shard

BY_CUSTOMER = (Kind.CUSTOMER_ORDER, Kind.SHARED_ORDER)
TRIED_VIEW_WINDOW_SECONDS = 86_400
BESIDE_THE_POINT = {*FEATURE_FIELDS, "eligible", "currency"}  # No rule of attribution looks at these.


class Attributed(NamedTuple):
    """An order counts once here, in however many campaigns it would. It is after a click if it is in any."""

    judged: int = 0
    after_click: int = 0
    after_view: int = 0
    more_with_view_window: int | None = None  # None if every campaign has one.


def attributed(rows: Rows, declared: Mapping[str, CampaignSpec], counting: Counting, since_ms: int) -> Attributed:
    """Orders from before `since_ms` are left out, because their impressions are not in the sample."""
    orders = rows[is_of(rows, *BY_CUSTOMER) & (rows["time"] >= since_ms)]
    if not len(orders):
        return Attributed()
    shown = rows[is_of(rows, Kind.IMPRESSION)]
    shown = shown[np.isin(shown["customer"], orders["customer"])]
    runs = [shown, rows[is_of(rows, Kind.CLICK, Kind.NAMELESS_CLICK)], orders]
    after_click, after_view = _replay(runs, declared, counting)
    more = None
    if not all(spec.view_window_seconds for spec in declared.values()):
        widened_specs = {
            name: spec.model_copy(update={"view_window_seconds": spec.view_window_seconds or TRIED_VIEW_WINDOW_SECONDS})
            for name, spec in declared.items()
        }
        more = sum(_replay(runs, widened_specs, counting)) - after_click - after_view
    has_id = orders["order"] != 0
    distinct = len(np.unique(orders["order"][has_id])) + len(np.unique(orders[~has_id][["customer", "time", "micros"]]))
    return Attributed(distinct, after_click, after_view, more)


def _replay(runs: list[Rows], declared: Mapping[str, CampaignSpec], counting: Counting) -> tuple[int, int]:
    """How many orders count after a click, and how many only after a view."""
    shard, stamp = Shard(Outline(0, 1)), max(int(run["time"].max(initial=0)) for run in runs)
    specs = {name: spec.model_copy(update={"context": []}) for name, spec in declared.items()}
    Declare(campaigns=specs, counting=counting).apply(shard.outline, shard, stamp)
    end = 0
    for offset, run in enumerate(runs):
        fields = [name for name in run.dtype.names or () if name not in BESIDE_THE_POINT]
        rows = widened(run[fields], with_fields(fields)).copy()
        rows["offset"], end = end + np.arange(len(rows)), end + len(rows)
        shard.learn(offset, stamp, Events(rows, [Section("sample:0", len(rows), end)], with_sales=True))
    book = shard.join.conversions.book.rows
    after_click, after_view = (book["order"][book["entry"] == each] for each in (Entry.AFTER_CLICK, Entry.AFTER_VIEW))
    return len(np.unique(after_click)), len(np.setdiff1d(after_view, after_click))


def findings(
    rows: Rows, result: Attributed, declared: Mapping[str, CampaignSpec], is_partial: bool
) -> Iterator[tuple[bool | None, str]]:
    """None marks a note. `is_partial` says that the topic has older impressions than the sample."""
    by_customer, shown = int(is_of(rows, *BY_CUSTOMER).sum()), rows[is_of(rows, Kind.IMPRESSION)]
    if not by_customer or not len(shown):
        return
    if not shown["customer"].any():
        are_most = by_customer > is_of(rows, Kind.CONVERSION, Kind.NAMELESS_CONVERSION).sum()
        text = f"No impression has a customer, so {counted(by_customer, 'order')} by customer cannot count."
        yield False if are_most else None, f"{text} Map `customer` under [impressions]."
    elif not declared:
        yield None, "To see how many orders would be attributed, declare the campaigns or give --campaigns FILE."
    elif not result.judged:
        yield None, "No sampled order is as recent as the impressions. Check both clocks, or raise --sample."
    else:
        total = result.after_click + result.after_view
        text = (
            f"{total:,} of {counted(result.judged, 'recent order')} by customer would be attributed: "
            f"{result.after_click:,} after a click, and {result.after_view:,} after a view."
        )
        if is_partial:
            text += " Others may follow impressions from before the sample. Raise --sample to see more."
        yield True if total else None, text
        if result.more_with_view_window:
            setting = f"view_window_seconds = {TRIED_VIEW_WINDOW_SECONDS}"
            yield (
                None,
                f"With {setting} in the campaigns that have none, {result.more_with_view_window:,} more would be.",
            )
