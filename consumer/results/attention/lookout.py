"""Looks over a shard's campaigns for whatever needs attention."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.commands.erase_feature import EraseFeature
from consumer.learner.shard import Shard
from consumer.results.attention import dirty, strays, views
from consumer.results.attention.traffic import SHORTEST_MS, lost_since_ms
from consumer.results.attention.trouble import Cause, Trouble
from consumer.results.overview import Overview, overviews
from consumer.results.weights.allowances import Allowances, Moment
from policies.counts.kinds import IMPRESSIONS
from policies.counts.parts.sales import Sales

MISSING_CLICKS, MISSING_CONVERSIONS = 50, 20  # As in the alerts.
NEVER_CLICKED = 10_000  # Impressions.
LEAST_IMPRESSIONS = 50  # With fewer, a history cannot show anything, and is not read.


class Lookout:
    """It is for the shard as it stands. "Now" is the time up to which that is complete, so lag raises no flag."""

    def __init__(self, shard: Shard) -> None:
        self._shard, self._now_ms = shard, shard.watermarks.complete_until()
        self.strays = strays.lasting_by_campaign(shard, self._now_ms)

    def troubles(self, overview: Overview) -> list[Trouble]:
        if not (campaign := self._shard.catalog.existing(overview.name)):  # It has just been deleted.
            return []
        if campaign.is_final and campaign.spec.after_end == "nothing":
            return []
        spells, shown_now = self.strays.get(campaign.name, {}), self._shown_now(campaign)
        found = list(strays.undeclared_ads(campaign, spells, partial(self._shown_since, campaign)))
        if shown_now and not found:  # Traffic that names the wrong ads is not lost.
            found += self._traffic(campaign, overview)
        if not campaign.paused and (not campaign.spec.ads or (campaign.paused_ads and not campaign.eligible)):
            found.append(Trouble(Cause.NO_AD, "It has no ad to show.", self._changed_ms(campaign)))
        no_clicks = list(self._stopped_clicks(campaign, overview)) if shown_now else []
        if overview.impressions >= LEAST_IMPRESSIONS and not campaign.is_final:
            found += self._dirty(campaign, should_be_clicked=[] if no_clicks else shown_now)
        found += no_clicks
        if shown_now:
            found += self._stopped_conversions(campaign, overview)
        return [*found, *self._losses(campaign, overview), *self._features(campaign, overview)]

    def _dirty(self, campaign: Campaign, should_be_clicked: list[str]) -> Iterator[Trouble]:
        """A history that breaks the statistics breaks the answers too, which is reported. The rest must go on."""
        history = self._shard.counts.history(campaign)
        with suppress(ArithmeticError, ValueError, IndexError):
            yield from dirty.wrong_splits(campaign, history)
            yield from dirty.heavy_visitors(campaign, history, self._now_ms - self._lag_ms(campaign))
            yield from dirty.silent_ads(campaign, history, should_be_clicked)

    def _shown_now(self, campaign: Campaign) -> list[str]:
        """The ads that it should be showing and learning from."""
        if not campaign.spec.has_limits:
            return campaign.eligible
        allowances = Allowances(self._shard.counts, campaign, Moment(self._now_ms, self._now_ms))
        return [] if allowances.has_ended else [ad for ad in campaign.eligible if not allowances.hold(ad)]

    def _shown_since(self, campaign: Campaign, stamp: int) -> int:
        return int(self._shard.counts.history(campaign).since(stamp - self._lag_ms(campaign))[IMPRESSIONS].sum())

    def _changed_ms(self, campaign: Campaign) -> int:
        notes = self._shard.changes.notes.get(campaign.name)
        return notes[-1].time_ms if notes else 0

    def _sign(self, name: str, campaign: Campaign) -> int:
        return int(self._shard.join.signs.by_campaign[name][campaign.number])

    def _lag_ms(self, campaign: Campaign) -> int:
        """How far its events' clock is behind, as in a replay."""
        return self._sign("shown_stamp", campaign) - self._sign("shown_ms", campaign)

    def _traffic(self, campaign: Campaign, overview: Overview) -> Iterator[Trouble]:
        spec, zone = campaign.spec, campaign.spec.zone
        first_ad_ms = min(spec.limits[ad].bounds_ms(zone)[0] if ad in spec.limits else 0 for ad in spec.ads)
        since_ms = max(self._changed_ms(campaign), spec.bounds_ms(zone)[0], first_ad_ms, self._shard.outline.born_ms)
        if self._now_ms - since_ms < SHORTEST_MS:
            return
        if not overview.impressions:
            text = f"It should have been running since {zone.time_text(since_ms)}, but has had no impression."
            yield Trouble(Cause.NO_TRAFFIC, text, since_ms)
            return
        history, lag_ms = self._shard.counts.history(campaign).counted(), self._lag_ms(campaign)
        last_ms = self._sign("shown_ms", campaign) or int(history.latest[-1])
        if lost_ms := lost_since_ms(history, last_ms, self._now_ms - lag_ms, since_ms - lag_ms):
            what = "had no impression" if lost_ms >= last_ms else "lost nearly all its traffic"
            yield Trouble(
                Cause.LOST_TRAFFIC, f"It should be running, but has {what} since {zone.time_text(lost_ms)}.", lost_ms
            )

    def _stopped_clicks(self, campaign: Campaign, overview: Overview) -> Iterator[Trouble]:
        counts, zone = self._shard.counts, campaign.spec.zone
        unclicked = int(counts.by_campaign["impressions_since_click"][campaign.number])
        if not (overview.clicks or overview.conversions) and overview.impressions >= NEVER_CLICKED:
            yield Trouble(Cause.NO_CLICKS, f"None of its {overview.impressions:,} impressions has had a click.")
        elif self._misses_clicks(campaign, overview, unclicked):
            last_ms = counts.history(campaign).counted().last_click_ms
            since = f", since {zone.time_text(last_ms)}" if last_ms else ""
            yield Trouble(Cause.NO_CLICKS, f"Its last {unclicked:,} impressions have had no click{since}.", last_ms)

    def _stopped_conversions(self, campaign: Campaign, overview: Overview) -> Iterator[Trouble]:
        counts, zone = self._shard.counts, campaign.spec.zone
        unconverted = int(counts.by_campaign["clicks_since_conversion"][campaign.number])
        is_unsold = campaign.reward.needs_conversions and overview.clicks >= MISSING_CLICKS and not overview.conversions
        if campaign.reward.needs_conversions and overview.impressions and not self._shard.join.conversions.facts.on:
            yield Trouble(
                Cause.NO_CONVERSIONS, f"Its reward is {campaign.reward}, but the workers read no conversions."
            )
        elif is_unsold and self._shard.join.conversions.customers.are_unknown:
            yield Trouble(Cause.NO_CONVERSIONS, "Orders name customers, but no impression has a `customer` to match.")
        elif unconverted * min(overview.conversions, overview.clicks) > MISSING_CONVERSIONS * max(
            overview.clicks - unconverted, 1
        ):
            sales = counts.history(campaign).counted().part(Sales)
            last_ms = sales.latest_ms if sales else 0
            since = f", since {zone.time_text(last_ms)}" if last_ms else ""
            text = f"Its last {unconverted:,} clicks have had no conversion{since}."
            yield Trouble(Cause.NO_CONVERSIONS, text, last_ms)

    def _misses_clicks(self, campaign: Campaign, overview: Overview, unclicked: int) -> bool:
        """The traffic may have gone to an ad that sells without being clicked."""
        if unclicked * overview.clicks <= MISSING_CLICKS * max(overview.impressions - unclicked, 1):
            return False
        history = self._shard.counts.history(campaign).counted()
        return not views.sell_after_views(history).any() or views.clicks_missed(history) > MISSING_CLICKS

    def _losses(self, campaign: Campaign, overview: Overview) -> Iterator[Trouble]:
        """Clicks on undeclared ads meet no impression, which is no fault of their own."""
        signs, zone, number = self._shard.join.signs, campaign.spec.zone, campaign.number
        unmet = overview.ledger["orphan"] + overview.waiting_clicks
        tallies = {"joined": overview.clicks + overview.conversions, "late": overview.ledger["late"], "unmet": unmet}
        if loss := signs.loss("late", number, tallies):
            text = (
                f"Since {zone.time_text(loss.since_ms)}, {loss.share:.0%} of its clicks and conversions have been "
                "late. The window may be too short, a producer's clock wrong, or their impressions from before a reset."
            )
            yield Trouble(Cause.LATE_EVENTS, text, loss.since_ms)
        if (loss := signs.loss("unmet", number, tallies)) and not self._had_strays(campaign, loss.counted_from_ms):
            text = (
                f"Since {zone.time_text(loss.since_ms)}, {loss.share:.0%} of its clicks have not met their impression. "
                "Those may be missing, or differ in their id or in the campaign's name."
            )
            yield Trouble(Cause.CLICKS_WITHOUT_IMPRESSIONS, text, loss.since_ms)
        if (spell := signs.other_currency.get(number)) and spell.lasts_at(self._now_ms):
            text = (
                f"Since {zone.time_text(spell.since_ms)}, {spell.records:,} of its conversions have been in another "
                "currency, and do not count. Give that currency a rate in exchange_rates."
            )
            yield Trouble(Cause.OTHER_CURRENCY, text, spell.since_ms)

    def _had_strays(self, campaign: Campaign, since_ms: int) -> bool:
        strays = self._shard.strays.by_target.values()
        return any(each.names and each.names[0] == campaign.name and each.spell.last_ms >= since_ms for each in strays)

    def _features(self, campaign: Campaign, overview: Overview) -> Iterator[Trouble]:
        for feature in self._shard.counts.vocabulary.features.get(campaign.number, ()):
            if feature.name not in campaign.spec.context:
                continue
            if feature.too_many_values:
                yield Trouble(Cause.FEATURE, f"Its feature {feature.name} has too many values to learn from.")
            elif not feature.values and overview.recent_impressions >= NEVER_CLICKED:
                yield from self._absent_feature(campaign, feature.name)

    def _absent_feature(self, campaign: Campaign, name: str) -> Iterator[Trouble]:
        """The impressions from before an erasure say nothing of whether it is being sent."""
        [erasure] = EraseFeature(campaign=campaign.name, feature=name).describe(self._shard.outline)
        erasures = [note for note in self._shard.changes.notes.get(campaign.name, []) if note.text == erasure.text]
        if not erasures:
            yield Trouble(Cause.FEATURE, f"No impression has had its feature {name}.")
            return
        erased_ms = erasures[-1].time_ms
        if self._sign("shown_stamp", campaign) > erased_ms and self._shown_since(campaign, erased_ms) >= NEVER_CLICKED:
            yield Trouble(Cause.FEATURE, f"No impression has had its feature {name} since that was erased.")


def with_troubles(shard: Shard, overview: Overview) -> Overview:
    """For one campaign, afresh."""
    return overview._replace(troubles=[each.text for each in Lookout(shard).troubles(overview)])


def overview_of(shard: Shard, name: str) -> Overview:
    """Of a campaign that is served, with its troubles."""
    return with_troubles(shard, next(each for each in overviews(shard) if each.name == name))
