"""The part of `check` that decodes the newest events, and keeps them for the other parts."""

import math
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adbandit._kafka.api import Batch, Cluster, Partition, Topic
from consumer.admin.check import (
    attribution,
    conversion_fields,
    exclusions,
)
from consumer.admin.check.findings import MOST_NAMES, Findings
from consumer.admin.check.recent_records import newest, plain_reason
from consumer.admin.check.whole_records import WholeRecords
from consumer.admin.open_transactions import behind_in_words, records_behind
from consumer.decoding.decoder import Decoder, Picked
from consumer.decoding.fields import MISSING, problem_with
from consumer.journal.rows import Kind, Rows, is_of, row_type

WHOLE_RECORDS = 2_000
WHOLE_IMPRESSIONS, WHOLE_ORDERS = 20_000, 5_000  # With conversions. Few customers are in both of two small samples.
KINDS_BY_ROLE = {
    "impressions": (Kind.IMPRESSION,),
    "clicks": (Kind.CLICK, Kind.NAMELESS_CLICK),
    "conversions": (*conversion_fields.BY_IMPRESSION, *attribution.BY_CUSTOMER, *conversion_fields.REFUNDS),
}


@dataclass
class RecentEvents:
    rows: list[Rows] = field(default_factory=lambda: [np.zeros(0, row_type(0))])
    names: Counter[tuple[str, str | None]] = field(default_factory=Counter)
    whole: list[Mapping[str, Any]] = field(default_factory=list)  # Some impressions, with all their fields.
    complete_from_ms: int = 0  # It holds every impression since then.
    # By role, the time from which it may lack events that are behind an open transaction.
    blocked_from_ms: dict[str, int] = field(default_factory=dict)
    most_whole: int = WHOLE_RECORDS
    whole_orders: dict[Partition, deque[Mapping[str, Any]]] = field(default_factory=dict)  # The newest, valid or not.

    def readable_until_ms(self, *roles: str) -> float:
        """An event from then on cannot be blamed for not meeting one of these roles."""
        return min(self.blocked_from_ms.get(role, math.inf) for role in roles)

    def note_blocked(self, roles: list[str], from_ms: int) -> None:
        for role in roles:
            self.blocked_from_ms[role] = min(from_ms, self.blocked_from_ms.get(role, from_ms))

    def note_names(self, events: Picked) -> None:
        self.names.update((campaign, ad) for _, campaign, ad in events.names())

    def note_whole(self, batch: Batch, rows: Rows, decoder: Decoder, partitions: int) -> None:
        wanted = np.flatnonzero(rows["kind"] == Kind.IMPRESSION)[: self.most_whole - len(self.whole)]
        self.whole += _whole_records(batch, wanted.tolist(), decoder)
        for reader in decoder.readers:
            if reader.kind in KINDS_BY_ROLE["conversions"]:
                wanted = np.flatnonzero(
                    is_of(rows, Kind.INVALID, *conversion_fields.BY_IMPRESSION, *attribution.BY_CUSTOMER)
                )
                kept = self.whole_orders.setdefault(batch.partition, deque(maxlen=-(-WHOLE_ORDERS // partitions)))
                kept += WholeRecords(_whole_records(batch, wanted.tolist(), decoder)).matching(reader.filter)


def _whole_records(batch: Batch, places: list[int], decoder: Decoder) -> list[Mapping[str, Any]]:
    columns: list[Any] = [[column[at] for at in places] if column else () for column in batch[1:]]
    return decoder.whole_records(Batch(batch.partition, *columns)) if places else []


def _time_reached_ms(times: NDArray[np.int64]) -> int:
    """By the last of these events, of which a few may have a wrong time. 0 if there is none."""
    return int(np.median(times[-9:])) if len(times) else 0


def sample_topic(
    cluster: Cluster, topic: Topic, decoder: Decoder, records: int, sample: RecentEvents, findings: Findings
) -> None:
    kinds, reasons = np.zeros(len(Kind), np.int64), Counter[str]()
    starts, highs = cluster.start_offsets(topic.led), cluster.high_watermarks(topic.led)
    behind = records_behind(cluster, highs)
    oldest: dict[Partition, tuple[int, int]] = {}  # The offset and the time at which the sampled impressions begin.
    latest_ms = dict.fromkeys(behind, 0)
    for batch in newest(cluster, topic, records, decoder.reads_headers):
        rows, rejects = decoder(batch)
        sample.rows.append(rows)
        sample.note_whole(batch, rows, decoder, topic.size)
        kinds += np.bincount(rows["kind"], minlength=len(Kind))
        reasons.update(plain_reason(reason) for _, reason in rejects)
        times = rows["time"][rows["kind"] == Kind.IMPRESSION]
        if len(times):
            beginning = batch.offsets[0], int(np.median(times[:9]))
            oldest[batch.partition] = min(beginning, oldest.get(batch.partition, beginning))
        if batch.partition in behind:
            event_times = rows["time"][~is_of(rows, Kind.INVALID, Kind.IGNORED)]
            latest_ms[batch.partition] = max(latest_ms[batch.partition], _time_reached_ms(event_times))
    for partition, (offset, time_ms) in oldest.items():
        if offset > starts[partition]:
            sample.complete_from_ms = max(sample.complete_from_ms, time_ms)
    roles = [exclusions.ROLES[reader.kind] for reader in decoder.readers]
    if behind:
        sample.note_blocked(roles, min(latest_ms.values()))
        by_name = {str(partition): records for partition, records in behind.items()}
        findings.facts.setdefault("behind_transactions", {}).update(by_name)
        findings.note(f"{behind_in_words(by_name)} The sample lacks them.")
    counts = {role: int(kinds[list(KINDS_BY_ROLE[role])].sum()) for role in ("impressions", "clicks", *roles)}
    events, invalid = sum(counts.values()), int(kinds[Kind.INVALID])
    counts |= {"invalid": invalid, "ignored": int(kinds[Kind.IGNORED])}
    findings.facts.setdefault("topics", {})[topic.name] = counts | {"reasons": dict(reasons.most_common(MOST_NAMES))}
    if not kinds.any():
        state = "is empty" if highs == starts else "has no recent committed record"
        findings.note(f"{topic.name} {state}, so its format could not be checked.")
        return
    findings.add(
        invalid <= 0.05 * events and all(counts[role] for role in roles),
        f"{topic.name}: {events:,} of the newest {kinds.sum():,} records parse ("
        + ", ".join(f"{count:,} {name}" for name, count in counts.items())
        + ")."
        + "".join(f"\n{count:,} x {reason}" for reason, count in reasons.most_common(5)),
    )
    campaign_paths = {path for reader in decoder.readers for path in reader.format.campaign}
    without_campaign = sum(reasons[problem_with("campaign", path, MISSING)] for path in campaign_paths)
    if not counts["impressions"] and without_campaign > events:
        role = "conversions" if "conversions" in counts else "clicks"
        findings.note(f"If {role} carry only an impression id, set campaign = [] under [{role}].")
