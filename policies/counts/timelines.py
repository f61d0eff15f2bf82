"""Reads a history's tables into the timeline that policies and answers take."""

from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np

from policies.counts.calendar import Calendar, Windows
from policies.counts.churn.former import Former
from policies.counts.evidence import (
    TICK_MS,
    Absences,
    Counts,
    Delays,
    Draws,
    Floats,
    Funnel,
    PairRows,
    Segmented,
    Timeline,
)
from policies.counts.kinds import CLICKS, CONVERSIONS, IMPRESSIONS, REVENUE
from policies.counts.orders import THOUSANDTHS
from policies.counts.parts.absences import AbsenceCounts
from policies.counts.parts.ad_delays import AdDelays
from policies.counts.parts.draws import DrawCounts
from policies.counts.parts.sales import Sales
from policies.counts.parts.segments import PAGE_SLOT, Segments
from policies.counts.parts.slots import Slots
from policies.counts.parts.switches import Switches

if TYPE_CHECKING:
    from policies.counts.history import History


def timeline_of(history: "History", ads: Counts | slice, features: Collection[int], windows: Windows) -> Timeline:
    """As `History.timeline`."""
    if history.shelf:
        ad_columns = ads if isinstance(ads, slice) else history.columns_of(ads)
        timeline = history.by_column().timeline(ad_columns, features, windows)
        assert timeline.calendar
        former = Former(history.shelf, history.days, history.part(Switches), history.part(AbsenceCounts))
        return timeline._replace(calendar=timeline.calendar._replace(former=former))
    # Each ad's column is contiguous, which is the direction that policies sum in.
    impressions, clicks = history.counts.transpose(1, 2, 0)[:, ads].astype(np.float64, order="C")
    all_ads, draw_counts = history.counts.shape[2], history.part(DrawCounts)
    funnel = _funnel(history, windows)
    late_clicks = _by_ad(history, _late_clicks(history), "clicks", windows.click_ms)
    return Timeline(
        impressions.T,
        clicks.T,
        delays=late_clicks and late_clicks.of_ads(ads),
        draws=draw_counts.draws(all_ads).of_ads(ads) if draw_counts else Draws(),
        undated=int(len(history.starts) > 0 and history.starts[0] == 0),
        funnel=funnel and funnel.of_ads(ads),
        segments=_of_segments(history, ads, {*features, PAGE_SLOT}),
        absences=_absences(history, ads, funnel),
        calendar=Calendar(
            *history.period_bounds_ms(),
            shown=history.counts[:, IMPRESSIONS],
            now_ms=int(history.latest[0]),
            windows=windows,
            days=history.days,
            switches=history.part(Switches),
            ads=np.arange(all_ads)[ads],
        ),
    )


def _funnel(history: "History", windows: Windows) -> Funnel | None:
    sales, ad_delays = history.part(Sales), history.part(AdDelays)
    if not sales:
        return None
    shown, ages_ms = history.counts[:, IMPRESSIONS], _ages_ms(history, sales.latest_ms)
    funnel = sales.funnel(shown, ages_ms, history.starts > 0, has_view_window=windows.view_ms > 0)
    return funnel._replace(
        delays=_by_ad(history, funnel.delays, "conversions", windows.order_ms),
        has_refunds=bool(ad_delays and ad_delays.to_read("refunds").any()),
    )


def _by_ad(history: "History", delays: Delays | None, name: str, window_ms: int) -> Delays | None:
    """The same, with each ad's own."""
    ad_delays, ads = history.part(AdDelays), history.counts.shape[2]
    if not (delays and ad_delays):
        return delays
    by_ad, errors_ms = ad_delays.to_read(name, ads), history.lengths.astype(np.float64) * (TICK_MS / 2)
    return delays._replace(by_ad=by_ad, ads=np.arange(ads), window_ms=window_ms, age_errors_ms=errors_ms)


def _absences(history: "History", ads: Counts | slice, funnel: Funnel | None) -> Absences | None:
    part = history.part(AbsenceCounts)
    if not part or not len(part.shown):
        return None
    shown, together = part.rows()
    is_unlisted = shown.firsts == shown.seconds
    unlisted = np.zeros((len(history.starts), history.counts.shape[2]))
    if is_unlisted.any():
        unlisted[shown.periods[is_unlisted], shown.firsts[is_unlisted]] = shown.counts[is_unlisted, IMPRESSIONS]
        shown = PairRows(*(column[~is_unlisted] for column in shown))
    totals = np.zeros((len(history.starts), REVENUE + 1, history.counts.shape[2]))
    totals[:, : CLICKS + 1] = history.counts
    if funnel:
        totals[:, CONVERSIONS], totals[:, REVENUE] = funnel.conversions, funnel.revenue * THOUSANDTHS
    return Absences(shown, together, totals, np.arange(history.counts.shape[2])[ads], unlisted)


def _of_segments(history: "History", ads: Counts | slice, places: set[int]) -> Segmented | None:
    segments = history.part(Segments)
    if not segments:
        return None
    by_epoch, mix = segments.by_epoch, segments.mix.tables
    tables = {term: table for term, table in sorted(by_epoch.tables.items()) if places.issuperset(term)}
    if not tables:
        return None
    traffic = np.maximum(history.counts[:, IMPRESSIONS].sum(axis=1, keepdims=True), 1)
    shares = {term: table[:, IMPRESSIONS, :, 0] / traffic for term, table in mix.items() if term in tables}
    all_ads, slots = history.counts.shape[2], history.part(Slots)
    return Segmented(
        tables,
        by_epoch.spans_of(history.starts),
        np.arange(all_ads)[ads],
        shares,
        absent=segments.absent.tables,
        slots=slots.by_kind(all_ads) if slots else None,
    )


def _late_clicks(history: "History") -> Delays | None:
    if not history.delays[1:].any():
        return None
    return Delays(history.delays, _ages_ms(history, history.last_click_ms), history.starts > 0, history.counts)


def _ages_ms(history: "History", last_ms: int) -> Floats:
    """Of the periods. Time stands still at the last click or conversion, in case those have stopped."""
    return min(history.latest[0], last_ms) - (history.starts + history.lengths / 2) * TICK_MS
