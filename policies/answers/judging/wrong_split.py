"""What a split that does not match its probabilities does to the answers."""

from collections.abc import Sequence
from dataclasses import replace

from policies.answers.finding import Finding, WrongSplit
from policies.counts.calendar import Void
from policies.counts.zone import Zone
from policies.inference.hazards.split import Mismatch
from policies.inference.strata import Span


def void_of(mismatches: Sequence[Mismatch]) -> list[Void]:
    """Once one is over, the rest of the campaign can be judged without it."""
    return [Void(each.start_ms, each.end_ms, None) for each in mismatches if each.end_ms is not None]


def by_name(mismatch: Mismatch, ads: Sequence[str], zone: Zone) -> WrongSplit:
    ad, start_ms, end_ms, share, due_share, favoured = mismatch
    start, end = zone.iso_minute(start_ms), None if end_ms is None else zone.iso_minute(end_ms)
    return WrongSplit(ads[ad], start, end, share, due_share, None if favoured is None else ads[favoured])


def with_wrong_splits(
    finding: Finding, ads: Sequence[str], mismatches: Sequence[Mismatch], zone: Zone, span: Span | None
) -> Finding:
    """While one lasts, nothing is said of how the ads compare."""
    within = [each for each in mismatches if (span or Span()).overlaps(each.start_ms, each.end_ms)]
    finding = replace(finding, wrong_splits=[by_name(each, ads, zone) for each in within])
    if finding.wrong_split_now:
        return Finding(wrong_splits=finding.wrong_splits, left_out=finding.left_out, reward=finding.reward)
    return finding
