"""The leader's chance of being the best and its expected loss, as a finding states them."""

from dataclasses import replace
from typing import NamedTuple

from policies.answers.finding import Finding
from policies.inference.by_hour import Hours, by_hour
from policies.inference.choice import Choice, choose
from policies.inference.observations import Observations
from policies.inference.rates import ALPHA
from policies.inference.strata import Strata
from policies.inference.verdict import Verdict, judge

PLACES = 6
SUREST = 0.9999  # No counts make it certain.
STEADY_TRUST = 0.5  # That rates which were not seen to move within an hour did not.
TURNS_SHARE = 0.02  # Ads took turns if their strata hold less than this of the evidence that their hours do.


class Chance(NamedTuple):
    choice: Choice
    is_informed: bool  # If not, no click was compared, and it is only what the prior says.
    took_turns: bool = False  # It rests on hours alone.

    def hedged(self, other: "Chance", trust: float) -> "Chance":
        return self._replace(choice=self.choice.hedged(other.choice, trust))


def chance_in(verdict: Verdict | None, ad: int, rivals: int) -> Chance:
    is_informed = bool(verdict and (verdict.pairs.own_rate + verdict.pairs.rival_rate).any())
    return Chance(choose(verdict, ad, rivals), is_informed)


def chance_over_time(verdict: Verdict | None, strata: Strata, ad: int, rivals: int) -> Chance:
    """From a verdict on these strata. If they are shorter than hours and leave it open, the hours count as well."""
    by_stratum = chance_in(verdict, ad, rivals)
    if not verdict or not (hours := _hours(verdict, strata)):
        return by_stratum
    hourly = verdict.led_by(verdict.leader, hours.observed)
    if verdict.pairs.shared.sum() < TURNS_SHARE * hourly.pairs.shared.sum():
        return chance_in(hourly, ad, rivals)._replace(took_turns=True)
    return by_stratum.hedged(chance_in(hourly, ad, rivals), 1 - STEADY_TRUST) if hours.is_steady else by_stratum


def with_likeliest_leader(verdict: Verdict, strata: Strata, rivals: int) -> tuple[Verdict, Chance]:
    """Ads that are sent one after another overlap for a moment, whose luck must not pick the leader."""
    chance = chance_over_time(verdict, strata, verdict.leader, rivals)
    if chance.choice.chance_best >= 1 / 2 or verdict.doubted or not (hours := _hours(verdict, strata)):
        return verdict, chance
    hourly = judge(hours.observed.timeless())
    if not hourly or hourly.leader not in verdict.rivals[~verdict.beaten]:
        return verdict, chance
    other = verdict.led_by(hourly.leader, Observations.of(strata.timeline).strata(slice(verdict.since, None)))
    other_chance = chance_over_time(other, strata, other.leader, rivals)
    is_likelier = other.outcome == "open" and other_chance.choice.chance_best > chance.choice.chance_best
    return (other, other_chance) if is_likelier else (verdict, chance)


def _hours(verdict: Verdict, strata: Strata) -> Hours | None:
    if verdict.outcome != "open":
        return None
    used = slice(verdict.since, None)
    return by_hour(Observations.of(strata.timeline).strata(used), strata.starts_ms[used])


def with_chance(finding: Finding, chance: Chance) -> Finding:
    """A winner has passed a test that errs once in 1 / ALPHA whatever the rates are, so no prior may make it less."""
    if not chance.is_informed or finding.favoured_now is not None:
        return finding
    least = 1 - ALPHA if finding.verdict == "winner" else 1 - SUREST
    chance_best = min(max(chance.choice.chance_best, least), SUREST)
    expected_loss = max(chance.choice.expected_loss, 10**-PLACES)
    if chance.took_turns and finding.compared_rates:  # What little they shared gives no rates worth stating.
        finding = replace(finding, lift=None, lift_interval=(-1, None), compared_rates=None, lacks="impressions")
        finding = finding.without_forecast()
    return replace(
        finding,
        chance_best=round(chance_best, PLACES),
        expected_loss=round(expected_loss, PLACES),
        took_turns=chance.took_turns,
    )
