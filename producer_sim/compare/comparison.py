"""What `compare` has found. The terminal, the page and `--json` all show this."""

from dataclasses import asdict, dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

from policies.answers.answer import Rate
from policies.answers.finding import Finding
from policies.answers.lift import Lifts
from policies.answers.segment_rates import Spread
from policies.answers.segment_rows import FeatureFinding
from policies.answers.wording import Role, verdict_sentences
from policies.counts.parts.days import Dated

UNUSED = "not used"  # Among the roles, it has the columns without one.


class Hourly(NamedTuple):
    """A test's counts by hour, in UTC. A date without a time is in its first hour."""

    ads: list[str]
    rows: Dated


@dataclass(frozen=True)
class AdFigures:
    """The rates are of the reward, per impression."""

    pooled: Rate
    adjusted: Rate | None = None  # For the whole file's mix of periods and segments, where that matters.
    impressions: int = 0
    clicks: int = 0
    conversions: float | None = None
    revenue: Decimal | None = None

    @property
    def fair(self) -> Rate:
        """The rate that agrees with the verdict."""
        return self.adjusted or self.pooled


@dataclass(frozen=True)
class Judged:
    """One test."""

    ads: dict[str, AdFigures]
    verdict: str  # In words.
    hourly: Hourly | None = field(default=None, kw_only=True)  # None if the file has no dates.
    spread: Spread = field(default_factory=Spread, kw_only=True)  # For the rates in segments.
    finding: Finding | None = None  # None for a matrix of rates, which has no counts.
    adjustment: str | None = None  # Why the rates were adjusted, if they were.
    context: dict[str, FeatureFinding] = field(default_factory=dict)
    has_intervals: bool = True  # False for totals that do not show how much orders vary.
    lifts: Lifts | None = None  # Over the control, if there is one.

    @property
    def winner(self) -> str | None:
        return self.finding.winner if self.finding else None

    @property
    def has_events(self) -> bool:
        """Whether any ad brought some of the reward."""
        return any(ad.pooled.mean > 0 for ad in self.ads.values())

    @property
    def leader(self) -> str | None:
        """None if nothing speaks for any ad."""
        return self.finding.ad_to_keep if self.finding and self.has_events else None

    @property
    def lead_in_words(self) -> str:
        return f"{self.winner} is the winner" if self.winner else f"{self.leader} leads"

    @property
    def conditions(self) -> list[str]:
        """The sentences of the verdict that say what it rests on or leaves out."""
        sentences = verdict_sentences(self.finding) if self.finding else []
        return [each.text for each in sentences if each.role is Role.CONDITION]

    @property
    def verdict_alone(self) -> str:
        """Without the conditions, which are shown apart."""
        return self.verdict.removesuffix(" ".join(self.conditions)).strip()

    @property
    def depends_on_segments(self) -> bool:
        return bool(self.finding and self.finding.depends_on)

    @property
    def is_revenue(self) -> bool:
        return any(ad.revenue is not None for ad in self.ads.values())

    def ranked(self) -> dict[str, Rate]:
        """The fair rates of the ads that were shown. The winner comes first, and then the highest."""
        rates = {name: ad.fair for name, ad in self.ads.items() if ad.impressions or not self.finding}
        return {name: rates[name] for name in sorted(rates, key=lambda name: (name != self.winner, -rates[name].mean))}

    def as_json(self) -> dict[str, Any]:
        keys: dict[str, Any] = (asdict(self.finding) | {"outcome": self.finding.verdict}) if self.finding else {}
        if self.context:
            keys["context"] = {name: asdict(feature) for name, feature in self.context.items()}
        ads = {name: self._ad_as_json(ad) for name, ad in self.ads.items()}
        if self.lifts:
            keys["control"] = self.lifts.control
            for name, ad_keys in ads.items():
                lift = self.lifts.by_ad.get(name)
                ad_keys["lift_over_control"] = lift.estimate if lift else None
                ad_keys["lift_over_control_interval"] = [lift.low, lift.high] if lift else None
        return keys | {"ads": ads, "winner": self.winner, "verdict": self.verdict, "adjustment": self.adjustment}

    def _ad_as_json(self, ad: AdFigures) -> dict[str, Any]:
        keys: dict[str, Any] = {"impressions": ad.impressions, "clicks": ad.clicks} if self.finding else {}
        keys |= {"rate": ad.pooled.mean, "interval": [ad.pooled.low, ad.pooled.high] if self.has_intervals else None}
        if ad.adjusted:
            keys |= {"adjusted_rate": ad.adjusted.mean, "adjusted_interval": [ad.adjusted.low, ad.adjusted.high]}
        if ad.revenue is not None:
            keys |= {"conversions": ad.conversions, "revenue": float(ad.revenue), "revenue_exact": str(ad.revenue)}
        return keys


@dataclass(frozen=True)
class PolicyRuns:
    """Means over the runs. The names of its fields are keys in `--json`, as are those of `Simulation`."""

    clicks: float
    clicks_range: list[float]  # It covers 90% of the runs.
    regret: float
    regret_curve: list[float]
    shown: dict[str, float]


@dataclass(frozen=True)
class Simulation:
    simulated: bool  # False if the file's own visitors were replayed.
    batch: int
    runs: int
    rounds: int
    click_delay_seconds: float
    best_clicks: float
    curve_rounds: list[int]
    policies: dict[str, PolicyRuns]


class Comparison(NamedTuple):
    read_as: str
    columns: dict[str, list[str]]  # By role.
    notes: list[str]
    tests: dict[str, Judged]  # By name.
    simulation: Simulation | None = None
    by_revenue: "Comparison | None" = None  # The same tests, if the file has revenue and no flag chose the question.

    @property
    def only_test(self) -> Judged | None:
        return next(iter(self.tests.values())) if len(self.tests) == 1 else None

    @property
    def is_revenue(self) -> bool:
        return "value" in self.columns

    def answers(self, name: str) -> list[Judged]:
        """For one test. If there are two, the second is by revenue."""
        return [self.tests[name], self.by_revenue.tests[name]] if self.by_revenue else [self.tests[name]]

    def disagreement(self, name: str) -> str | None:
        """How one test's two answers differ, if they do."""
        if not self.by_revenue:
            return None
        by_clicks, by_revenue = self.answers(name)
        is_alike = (by_clicks.leader, by_clicks.winner) == (by_revenue.leader, by_revenue.winner)
        if is_alike or by_clicks.leader is None or by_revenue.leader is None:
            return None
        sentence = f"Clicks and revenue give different answers: {by_clicks.lead_in_words} by clicks"
        if by_clicks.leader == by_revenue.leader:
            return f"{sentence}, but {'is the winner' if by_revenue.winner else 'only leads'} by revenue."
        sentence = f"{sentence}, but {by_revenue.lead_in_words} by revenue."
        earned = {ad: rate.mean for ad, rate in by_revenue.ranked().items()}
        if len(earned) > 2 and earned.get(by_clicks.leader) == min(earned.values()):
            return f"{sentence} No ad earns less per impression than {by_clicks.leader}."
        return sentence

    @property
    def verdict(self) -> str:
        if not self.by_revenue:
            return self._own_verdict
        differences = list(filter(None, map(self.disagreement, self.tests)))
        both = f"By clicks: {self._own_verdict} By revenue: {self.by_revenue.verdict}"
        if self.only_test:
            return " ".join([*differences, both])
        verdict = f"{self._own_verdict} That is by clicks. By revenue, {self.by_revenue._won} a winner."
        return (
            f"{verdict} In {len(differences):,}, clicks and revenue give different answers." if differences else verdict
        )

    @property
    def _won(self) -> str:
        won = sum(test.winner is not None for test in self.tests.values())
        return f"{won:,} of them {'has' if won == 1 else 'have'}"

    @property
    def _own_verdict(self) -> str:
        if self.only_test:
            return self.only_test.verdict
        divided = sum(test.depends_on_segments for test in self.tests.values())
        verdict = f"The file holds {len(self.tests):,} tests, and {self._won} a winner."
        return f"{verdict} In {divided:,}, the best ad depends on the segment." if divided else verdict

    def as_json(self) -> dict[str, Any]:
        """Its keys are a promise to users."""
        keys: dict[str, Any] = {"read_as": self.read_as, "columns": self.columns, "notes": self.notes}
        keys |= asdict(self.simulation) if self.simulation else {"policies": {}}
        tests = {name: test.as_json() for name, test in self.tests.items()}
        if self.by_revenue:
            keys["by_revenue"] = self.by_revenue.as_json()
            for name, test in tests.items():
                test["disagreement"] = self.disagreement(name)
        if self.only_test:
            return keys | next(iter(tests.values())) | {"verdict": self.verdict}
        return keys | {"winner": None, "verdict": self.verdict, "ads": {}, "tests": tests}
