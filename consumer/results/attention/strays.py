"""Events that keep naming an ad or a campaign which is not declared."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

from consumer.config.files import nearest
from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.join.spell import Spell
from consumer.learner.shard import Shard
from consumer.results.attention.trouble import Cause, Trouble
from policies.counts.zone import UTC

MOST_ADS, MOST_CAMPAIGNS = 5, 20
LEAST_SHARE = 0.01  # Of the impressions that the campaign has counted meanwhile.

Spells = dict[str, dict[str | None, Spell]]  # By campaign, and then by ad. That is None for clicks and conversions.


def lasting_by_campaign(shard: Shard, now_ms: int) -> Spells:
    found: Spells = defaultdict(dict)
    for stray in shard.strays.lasting(now_ms).values():
        if stray.names:
            campaign, ad = stray.names
            found[campaign][ad] = stray.spell
    return dict(found)


def undeclared_ads(
    campaign: Campaign, spells: Mapping[str | None, Spell], shown_since: Callable[[int], int]
) -> Iterator[Trouble]:
    """The names come from events, so they are quoted with their spaces and control characters."""
    ads = [ad for ad in spells if ad is not None and ad not in campaign.spec.ads]
    for ad in sorted(ads, key=lambda ad: -spells[ad].records)[:MOST_ADS]:
        since_ms, _, records = spells[ad]
        if records >= LEAST_SHARE * shown_since(since_ms):
            text = f"Since {campaign.spec.zone.time_text(since_ms)}, {records:,} impressions of the ad {ad!r} have not "
            if ad in campaign.slots:
                text += "counted, because it is no longer declared."
            else:
                text += f"counted, because it is not declared.{_hint(ad, campaign.spec.ads)}"
            yield Trouble(Cause.UNDECLARED_AD, text, since_ms, ad)


def undeclared_campaigns(spells: Spells, declared: Iterable[str]) -> dict[str, Trouble]:
    """By name, the busiest first."""
    known, found = dict.fromkeys(declared), {}
    totals = {name: sum(spell.records for spell in own.values()) for name, own in spells.items() if name not in known}
    for name in sorted(totals, key=lambda name: -totals[name])[:MOST_CAMPAIGNS]:
        since_ms = min(spell.since_ms for spell in spells[name].values())
        text = f"Since {UTC.time_text(since_ms)}, {totals[name]:,} events of the campaign {name!r} have not counted, "
        text += f"because it is not declared.{_hint(name, list(known))}"
        found[name] = Trouble(Cause.UNDECLARED_CAMPAIGN, text, since_ms)
    return found


def _hint(name: str, declared: list[str]) -> str:
    if (closest := nearest(name, declared)) is None:
        return ""
    if closest.casefold() == name.casefold():
        return f" It differs from {closest!r} only in letter case."
    return f" The nearest declared name is {closest!r}."
