"""What a campaign has counted, but leaves out of its weights and its answers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from consumer.config.files import counted as so_many
from consumer.results.counted import Counted, by_ad, total
from policies.counts.history import History
from policies.counts.left_out.sifted import AFTER_END, EXCLUDED, SURPLUS, SiftedHistory, Stretch
from policies.counts.zone import Zone
from policies.inference.strata import Span

MOST_ADS, MOST_STRETCHES = 4, 3


@dataclass(frozen=True)
class Apart:
    """The counts are by ad."""

    stretches: list[Stretch] = field(default_factory=list)
    excluded: dict[str, Counted] = field(default_factory=dict)
    surplus: dict[str, Counted] = field(default_factory=dict)  # Of heavy visitors.
    after_end: dict[str, Counted] = field(default_factory=dict)  # Unlike those, it is not in the result's counts.

    @classmethod
    def of(cls, history: SiftedHistory, ads: Sequence[str], span: Span | None) -> Self:
        start_ms, end_ms = span or Span()

        def counts(reason: str) -> dict[str, Counted]:
            if reason not in history.apart:
                return {}
            if span:
                return hours_by_ad(history.apart[reason], ads, *span)
            return by_ad(ads, history.totals_apart(reason))

        stretches = [each for each in history.stretches if each[0] < end_ms and start_ms < each[1]]
        return cls(stretches, counts(EXCLUDED), counts(SURPLUS), counts(AFTER_END))

    def leaves_any(self, ad: str, impressions: int) -> bool:
        """Takes the impressions that were counted for the ad, and says whether any is left to give it a rate."""
        return impressions > sum(part[ad].impressions for part in (self.excluded, self.surplus) if ad in part)

    def sentences(self, zone: Zone) -> Iterator[str]:
        if self.stretches:
            hours = [zone.stretch_text(*each) for each in self.stretches[-MOST_STRETCHES:]]
            if len(self.stretches) > MOST_STRETCHES:
                hours.append(so_many(len(self.stretches) - MOST_STRETCHES, "earlier time"))
            what = counts_in_words(self.excluded) if self.excluded else "no impression so far"
            yield f"Excluded from the rates, the weights and the answers: {'; '.join(hours)}, with {what}."
        if self.surplus:
            what = counts_in_words(self.surplus)
            yield f"Left out of the rates, the weights and the answers, as more than one visitor may weigh: {what}."

    def after_end_in_words(self) -> str:
        """Empty if there is nothing."""
        return (
            f"Counted after its end, and not in this result: {counts_in_words(self.after_end)}."
            if self.after_end
            else ""
        )


def hours_by_ad(history: History, ads: Sequence[str], start_ms: int, end_ms: int) -> dict[str, Counted]:
    _, places, counts = history.days.hourly().between(start_ms, end_ms - 1)
    totals = np.zeros((len(ads), counts.shape[1]), np.int64)
    np.add.at(totals, places, counts)
    return by_ad(ads, totals.T)


def counts_in_words(counts: Mapping[str, Counted], of_impressions: int | None = None) -> str:
    """The whole, and then the ads that have most of it."""
    whole = total(counts.values())
    text = f"{whole.impressions:,}" + (f" of its {of_impressions:,}" if of_impressions else "")
    text += f" impressions and {so_many(whole.clicks, 'click')}"
    if whole.conversions or whole.revenue:
        text += f", with {so_many(whole.conversions, 'conversion')} worth {whole.revenue:,.2f}"
    if len(counts) == 1:
        return f"{text}, all of {next(iter(counts))}"
    ads = sorted(counts, key=lambda ad: counts[ad][:2], reverse=True)
    parts = [f"{ad} {counts[ad].impressions:,} and {counts[ad].clicks:,}" for ad in ads[:MOST_ADS]]
    if len(ads) > MOST_ADS:
        parts.append(so_many(len(ads) - MOST_ADS, "more ad"))
    return f"{text} ({'; '.join(parts)})"
