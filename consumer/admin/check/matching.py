"""The part of `check` that looks at whether clicks meet their impressions, and events name what is declared."""

from collections import Counter

import numpy as np

from consumer.admin.check.findings import MOST_NAMES, Findings
from consumer.admin.check.sample import RecentEvents
from consumer.config.campaigns_file import CampaignSpec, Counting
from consumer.config.files import some_of
from consumer.journal.rows import Kind, joined


def check_join(sample: RecentEvents, declared: dict[str, CampaignSpec], counting: Counting, findings: Findings) -> None:
    rows = joined(sample.rows)
    shown, clicks = rows[rows["kind"] == Kind.IMPRESSION], rows[rows["kind"] == Kind.CLICK]
    if "alias" in (shown.dtype.names or ()):
        if shared := len(np.unique(shown["key"])) - len(np.unique(shown["alias"])):
            text = "which campaign = [] does not allow. A click would count in each"
            findings.add(False, f"{shared:,} impressions have an id that another campaign has too, {text}.")
        if len(nameless := rows[rows["kind"] == Kind.NAMELESS_CLICK]):
            shown["key"], clicks = shown["alias"], nameless
    if not len(shown) or not len(clicks):
        return
    shown_at = dict(zip(shown["key"].tolist(), shown["time"].tolist(), strict=True))
    repeats = len(shown) - len(shown_at)
    if repeats > 0.05 * len(shown):
        findings.add(False, f"{repeats:,} of {len(shown):,} impressions repeat an id. Does the id need more fields?")
    # The sampled clicks reach further back than the impressions. Judge those whose impression should be here.
    since_ms = (sample.complete_from_ms + np.percentile(shown["time"], 95)) / 2 if sample.complete_from_ms else 0
    judged = clicks[clicks["time"] >= since_ms]
    if not len(judged):
        findings.note("No sampled click is as recent as the impressions. Check both clocks, or raise --sample.")
        return
    judged = judged[judged["time"] < sample.readable_until_ms("impressions")]
    if not len(judged):
        findings.note("The recent clicks cannot be judged, since their impressions may be behind an open transaction.")
        return
    delays = np.array([time - shown_at[key] for key, time in judged[["key", "time"]].tolist() if key in shown_at])
    window = max((spec.window_seconds for spec in declared.values()), default=CampaignSpec(ads=[]).window_seconds)
    late = int(np.count_nonzero((delays < -1000 * counting.clock_tolerance_seconds) | (delays > 1000 * window)))
    findings.facts["clicks"] = {"judged": len(judged), "joined": len(delays), "outside_window": late}
    text = f"{len(delays):,} of {len(judged):,} recent clicks join an impression in the sample."
    if len(delays) * 2 < len(judged):
        text += " Check that both carry the same id and campaign. If clicks are slow, raise --sample."
    findings.add(len(delays) * 2 >= len(judged), text)
    if late:
        text = f"{late:,} of those are outside the window; the median delay is {np.median(delays) / 1000:,.0f} s."
        if late * 2 > len(delays):
            findings.add(False, f"{text} Check the time zones.")
        else:
            findings.note(text)


def check_names(names: Counter[tuple[str, str | None]], declared: dict[str, CampaignSpec], findings: Findings) -> None:
    known = {name: set(spec.ads) for name, spec in declared.items()}
    undeclared: dict[str, list[str]] = {}
    for (campaign, ad), _ in names.most_common():
        if campaign not in known or (ad is not None and ad not in known[campaign]):
            undeclared.setdefault(campaign, []).extend([ad] if ad is not None else [])
    findings.facts["undeclared"] = undeclared
    if not undeclared:
        if names:
            findings.add(True, "Every campaign and ad in the sample is declared.")
        return
    lines = [
        f"{'ads of' if campaign in known else 'campaign'} {campaign!r}: "
        + (some_of(list(map(repr, ads)), MOST_NAMES) or "clicks or orders only")
        for campaign, ads in list(undeclared.items())[:MOST_NAMES]
    ]
    more = [f"and {len(undeclared) - MOST_NAMES:,} more; --json has them all"] if len(undeclared) > MOST_NAMES else []
    findings.note("\n".join(["Undeclared, so they would be skipped:", *lines, *more]))
