"""How the ads compare with the control, in words."""

from policies.answers.finding import Finding
from policies.answers.lift import Lift, Lifts
from policies.rewards import REWARDS

NO_LIFT = {
    "split": "No ad can be compared with the control, {}, while the split is wrong.",
    "restricted": "No ad can be compared with the control, {}, since many lists of eligible ads could not be used.",
    "not_shown": "The control, {}, has no impressions to compare the other ads with.",
}
STARVED = {
    True: " The control is shown so rarely that it takes a holdout or a min_weight to tell.",
    False: " The control was shown too rarely to tell.",
}


def baseline(control: str | None) -> str:
    """What the gain is against."""
    return "an even split" if control is None else f"always showing {control}"


def percent(share: float) -> str:
    return f"{share:+,.{int(abs(share) < 0.1)}%}" if round(share, 3) else "0%"


def interval_text(lift: Lift) -> str:
    """Empty if it rules nothing out."""
    if lift.high is not None:
        return f"{percent(lift.low)} to {percent(lift.high)}"
    return f"{percent(lift.low)} or more" if lift.low > -0.995 else ""


def lift_cells(lifts: Lifts, ad: str) -> tuple[str, str]:
    """An ad's lift and its interval, for a table."""
    lift = lifts.by_ad.get(ad)
    if lift is None or ad == lifts.control:
        return "-", ""
    return "-" if lift.estimate is None else percent(lift.estimate), interval_text(lift)


def lift_in_words(lifts: Lifts, finding: Finding) -> str:
    """Answers how much better than the control the best of the other ads is."""
    if lifts.why_none:
        return NO_LIFT[lifts.why_none].format(lifts.control)
    if (ad := _challenger(lifts, finding)) is None:
        return f"No ad has run beside the control, {lifts.control}, so none can be compared with it."
    lift, reward = lifts.by_ad[ad], REWARDS[finding.reward]
    interval, control = interval_text(lift), f"the control, {lifts.control}"
    if lift.estimate is None:
        if lift.low > 0:
            return f"{ad} does better than {control}, which has no {reward} beside it: its lift is {interval}."
        return f"{ad} cannot be compared with {control}, which has no {reward} beside it."

    is_shown = lift.low > 0 or (lift.high is not None and lift.high < 0)
    size = percent(lift.estimate).lstrip("+-")
    comparison = f"about {size} {'higher' if lift.estimate > 0 else 'lower'} than" if size != "0%" else "level with"
    sentence = f"{ad}'s {reward.rate} is {comparison} that of {control}" + (f" ({interval})" if interval else "")
    if lifts.changed:
        sentence = f"Since the ads changed against each other, {sentence}"
    elif finding.depends_on or finding.also_leads is not None:
        sentence = f"On average, {sentence}"
    if is_shown:
        return f"{sentence}."
    if lifts.waits:
        return f"{sentence}, but {reward.events} that are still to come may change that."
    advice = STARVED[finding.more_to_come] if lifts.starved else ""
    return f"{sentence}{', but that could still be chance' if size != '0%' else ''}.{advice}"


def _challenger(lifts: Lifts, finding: Finding) -> str | None:
    """The leader, or its runner-up if the control leads. Failing those, the ad with the best lower end."""
    others = [ad for ad in lifts.by_ad if ad != lifts.control]
    for ad in (finding.leader, finding.runner_up):
        if ad in others:
            return ad
    return max(others, key=lambda ad: lifts.by_ad[ad].low, default=None)
