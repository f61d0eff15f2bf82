"""The gain in words, or why it cannot be told."""

from policies.answers.gains.gain import Gain, NoGain
from policies.answers.wording.control import baseline
from policies.rewards import DEFAULT_REWARD
from policies.rewards.reward import Reward

HOW = {
    "holdout": "measured against the holdout",
    "model": "estimated",
    "probabilities": "estimated from the logged probabilities",
}


def gain_in_words(
    gain: Gain | None,
    reward: Reward = DEFAULT_REWARD,
    why_not: NoGain | None = None,
    control: str | None = None,
    more_to_come: bool = True,
) -> str:
    against = baseline(control)
    if why_not == "wear":
        tire = "visitors tire of the ads, so under another split each ad would have had other rates"
        return f"The gain cannot be estimated: {tire}. A holdout measures it."
    if why_not == "control":
        return f"The gain cannot be estimated, since {control} has not been shown."
    if why_not == "split":
        return "The gain cannot be estimated while the split is wrong."
    if why_not == "late":
        late = "some ads' orders or refunds" if reward.needs_conversions else "some ads' clicks"
        return f"The gain cannot be estimated yet: {late} come later than those of others, and most are still to come."
    if not gain:
        return f"This campaign has had {reward.too_little} to say what was gained over {against}."
    places = reward.places_for(max(map(abs, gain.estimate)))
    amount, low, high = (round(each, places) + 0.0 for each in gain.estimate)
    unit, how = reward.unit, HOW[gain.method]
    span = f"between {low:+,.{places}f} and {high:+,.{places}f}"
    if low == high == 0:
        served = "The traffic has been split evenly" if control is None else f"No ad has taken the place of {control}"
        return f"{served}, so nothing was gained or lost."
    if low <= 0 <= high:
        return f"No gain over {against} is shown{' yet' if more_to_come else ''}: it is {span} {unit}, {how}."
    return f"About {amount:+,.{places}f} {unit} against {against} ({span}), {how}."
