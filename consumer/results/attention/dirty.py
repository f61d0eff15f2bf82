"""Faults that show only in a campaign's history: a wrong split, an ad whose clicks have stopped, a heavy visitor."""

from collections.abc import Iterator

import numpy as np

from consumer.learner.campaigns.catalog import Campaign
from consumer.results.attention.trouble import Cause, Trouble
from consumer.results.attention.views import sell_after_views
from consumer.results.one_leader import has_one_leader
from policies.answers.judging.wrong_split import by_name
from policies.answers.wording import wrong_split_in_words
from policies.counts.history import History
from policies.counts.kinds import CLICKS, IMPRESSIONS
from policies.counts.left_out.sifted import SURPLUS, SiftedHistory, within
from policies.counts.zone import DAY_MS, HOUR_MS
from policies.inference.hazards.silences import Silences
from policies.inference.hazards.split import find_mismatches

LEAST_SURPLUS = {IMPRESSIONS: 200, CLICKS: 20}
LEAST_SURPLUS_SHARE = 0.1  # Of the campaign's, in that time.
NEVER_CLICKED_DUE = 50  # Clicks, at the rate of the worst ad that has had any. It needs no dates.


def wrong_splits(campaign: Campaign, history: History) -> Iterator[Trouble]:
    zone, ads = campaign.spec.zone, history.column_names(list(campaign.slots))
    for mismatch in find_mismatches(history, has_one_leader(campaign)):
        if mismatch.end_ms is None:
            text = (
                f"{wrong_split_in_words(by_name(mismatch, ads, zone), zone)} Lost impressions, a cache or bots "
                "can cause that. No winner is named meanwhile."
            )
            yield Trouble(Cause.SPLIT, text, mismatch.start_ms, ads[mismatch.ad])


def silent_ads(campaign: Campaign, history: History, shown_now: list[str]) -> Iterator[Trouble]:
    zone, ads, running = campaign.spec.zone, history.column_names(list(campaign.slots)), set(shown_now)
    impressions, clicks = history.counts.sum(axis=0)
    if not clicks.any():
        return
    silences = Silences.of(history.timeline(slice(None), windows=campaign.windows))
    for silence in silences.found:
        if silence.end_ms is None and (ad := ads[silence.ad]) in running:
            text = (
                f"Since {zone.time_text(silence.start_ms)}, {ad} has had next to no clicks, where about "
                f"{silence.clicks_due:,.0f} were due. Its tracker or its link may be broken."
            )
            yield Trouble(Cause.AD_WITHOUT_CLICKS, text, silence.start_ms, ad)
    lowest_rate = (clicks[clicks > 0] / impressions[clicks > 0].clip(1)).min()
    is_telling = (clicks == 0) & (impressions * lowest_rate >= NEVER_CLICKED_DUE)
    is_telling[[silence.ad for silence in silences.never_clicked]] = True
    for place in np.flatnonzero(is_telling & ~sell_after_views(history)).tolist():
        if (ad := ads[place]) in running:
            since_ms = int(history.period_bounds_ms()[0][history.counts[:, IMPRESSIONS, place].nonzero()[0][0]])
            text = (
                f"{ad} has never been clicked, in {impressions[place]:,} impressions"
                f"{f' since {zone.time_text(since_ms)}' if since_ms else ''}. Its tracker or its link may be broken."
            )
            yield Trouble(Cause.AD_WITHOUT_CLICKS, text, since_ms, ad)


def heavy_visitors(campaign: Campaign, history: SiftedHistory, now_ms: int) -> Iterator[Trouble]:
    """`now_ms` is on the events' clock."""
    surplus = history.apart.get(SURPLUS)
    if not surplus or not len(surplus.starts) or now_ms - surplus.latest[-1] > HOUR_MS:
        return
    if within(history.stretches, campaign.spec.zone.hour_starts_ms(surplus.latest[-1:]))[0]:
        return
    starts_ms, ends_ms = surplus.period_bounds_ms()
    first = int(np.flatnonzero(np.append(True, starts_ms[1:] - ends_ms[:-1] > HOUR_MS))[-1])
    lately_ms = max(int(starts_ms[first]), now_ms - DAY_MS)
    beyond, used = surplus.since(lately_ms), history.since(lately_ms).sum(axis=1)
    for kind, what in ((CLICKS, "clicks"), (IMPRESSIONS, "impressions")):
        share = beyond[kind].sum() / max(beyond[kind].sum() + used[kind], 1)
        if beyond[kind].sum() >= LEAST_SURPLUS[kind] and share >= LEAST_SURPLUS_SHARE:
            since_ms, ad = int(starts_ms[first]), surplus.column_names(list(campaign.slots))[beyond[kind].argmax()]
            on = "on" if beyond[kind].max() == beyond[kind].sum() else "mostly on"
            text = (
                f"Since {campaign.spec.zone.time_text(since_ms)}, one visitor or a few have made over "
                f"{min(int(100 * share), 99)}% of its {what}, {on} {ad or 'removed ads'}. "
                "The surplus is counted, but not learned from."
            )
            yield Trouble(Cause.HEAVY_VISITOR, text, since_ms, ad or None)
            return
