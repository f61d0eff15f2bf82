"""`adbandit check`: would a worker run here, and count the right things? It changes nothing."""

from collections import Counter, deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from adbandit._errors import AdbanditError, CannotDecodeYet, Denied
from adbandit._kafka.api import Batch, Cluster, Partition, Topic
from consumer.admin.check import (
    attribution,
    context_fields,
    conversion_fields,
    customer_fields,
    exclusions,
    optional_fields,
)
from consumer.admin.check.acls import worker_acls
from consumer.admin.check.recent_records import newest, plain_reason
from consumer.admin.check.whole_records import WholeRecords
from consumer.config.campaigns_file import CampaignsFile, CampaignSpec, Counting
from consumer.config.files import counted, some_of
from consumer.config.settings import DEFAULT_SHARDS, Settings
from consumer.decoding.decoder import Decoder, Picked, decoders
from consumer.decoding.fields import MISSING, problem_with
from consumer.journal.rows import MAX_APP_FEATURES, Kind, Rows, is_of, joined, row_type
from consumer.storage.state import read_outlines
from consumer.storage.topic_plans import SAFE_REPLICAS, durability, least_replicas, negotiate
from consumer.storage.topics import Layout, all_topics, find_topics, leaderless_in, unsafe_settings

MOST_NAMES = 20
WHOLE_RECORDS = 2_000
WHOLE_IMPRESSIONS, WHOLE_ORDERS = 20_000, 5_000  # With conversions. Few customers are in both of two small samples.
KINDS_BY_ROLE = {
    "impressions": (Kind.IMPRESSION,),
    "clicks": (Kind.CLICK, Kind.NAMELESS_CLICK),
    "conversions": (*conversion_fields.BY_IMPRESSION, *attribution.BY_CUSTOMER, *conversion_fields.REFUNDS),
}


@dataclass
class Findings:
    lines: list[tuple[str, str]] = field(default_factory=list)  # ok, note or FAIL, and the text
    facts: dict[str, Any] = field(default_factory=dict)

    def add(self, good: bool | None, text: str) -> None:
        """None makes it a note."""
        if good is None:
            self.note(text)
        else:
            self.lines.append(("ok" if good else "FAIL", text))

    def note(self, text: str) -> None:
        self.lines.append(("note", text))

    @property
    def passed(self) -> bool:
        return all(level != "FAIL" for level, _ in self.lines)


@dataclass
class RecentEvents:
    rows: list[Rows] = field(default_factory=lambda: [np.zeros(0, row_type(0))])
    names: Counter[tuple[str, str | None]] = field(default_factory=Counter)
    whole: list[Mapping[str, Any]] = field(default_factory=list)  # Some impressions, with all their fields.
    complete_from_ms: int = 0  # It holds every impression since then.
    most_whole: int = WHOLE_RECORDS
    whole_orders: dict[Partition, deque[Mapping[str, Any]]] = field(default_factory=dict)  # The newest, valid or not.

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


def check(cluster: Cluster, settings: Settings, records: int, file: CampaignsFile | None) -> Findings:
    sells = "conversions" in settings.inputs
    findings, sample = Findings(), RecentEvents(most_whole=WHOLE_IMPRESSIONS if sells else WHOLE_RECORDS)
    by_topic = decoders(settings, sample.note_names)
    brokers = len(cluster.brokers())
    findings.add(True, f"Connected to {settings.bootstrap_servers} ({counted(brokers, 'broker')}).")
    usable = _check_topics(cluster, settings, findings)
    _check_replicas(cluster, settings, usable, findings)
    declared, counting = _declared(cluster, settings, usable, findings)
    declared |= file.campaigns if file else {}
    features = sorted({feature for spec in declared.values() for feature in spec.context})[:MAX_APP_FEATURES]
    for name, decoder in by_topic.items():
        decoder.read_features(features)
        if name in usable:
            try:
                _sample(cluster, usable[name], decoder, records, sample, findings)
            except CannotDecodeYet as error:
                findings.add(False, f"{name} cannot be decoded now: {error}")
    findings.facts["exclude"] = exclusions.counts(by_topic.values())
    for good, text in exclusions.findings(findings.facts["exclude"], settings):
        findings.add(good, text)
    counting = (file and file.counting) or counting
    _check_join(sample, declared, counting, findings)
    _check_names(sample.names, declared, findings)
    for good, text in context_fields.findings(joined(sample.rows), features, declared, settings.impressions):
        findings.add(good, text)
    if sells:
        _check_sales(sample, settings, declared, counting, findings)
    for text in optional_fields.advice(WholeRecords(sample.whole[:WHOLE_RECORDS]), settings.impressions, sells):
        findings.note(text)
    return findings


def _check_sales(
    sample: RecentEvents, settings: Settings, declared: dict[str, CampaignSpec], counting: Counting, findings: Findings
) -> None:
    rows, orders = joined(sample.rows), [order for kept in sample.whole_orders.values() for order in kept]
    for text in customer_fields.advice(WholeRecords(sample.whole), WholeRecords(orders), settings):
        findings.note(text)
    attributed = attribution.attributed(rows, declared, counting, sample.complete_from_ms)
    if attributed.judged:
        findings.facts["orders"] = attributed._asdict()
    for good, text in attribution.findings(rows, attributed, declared, is_partial=bool(sample.complete_from_ms)):
        findings.add(good, text)
    for text in conversion_fields.advice(rows, declared):
        findings.note(text)


def _check_topics(cluster: Cluster, settings: Settings, findings: Findings) -> dict[str, Topic]:
    usable, needs = {}, {acl.name: acl.operations for acl in worker_acls(settings) if acl.resource == "topic"}
    for name in all_topics(settings):
        try:
            if topic := find_topics(cluster, [name]).get(name):
                rights = {right.replace("_", "") for right in cluster.rights(name)}
                if lacking := [operation for operation in needs[name] if operation.upper() not in rights]:
                    raise Denied(f"Topic {name} lacks the ACLs {', '.join(lacking)}. See `adbandit topics`.")
                findings.add(True, f"Topic {name}: {counted(topic.size, 'partition')}.")
                usable[name] = topic
            elif name in settings.input_topics:
                findings.add(False, f"Input topic {name} does not exist.")
            else:
                _, refused = negotiate(cluster, settings, name, settings.shards or DEFAULT_SHARDS)
                findings.note("\n".join([f"Topic {name} does not exist yet, and will be created.", *refused]))
        except AdbanditError as error:
            findings.add(False, str(error))
    try:
        cluster.client_ids(settings.app_id)
    except Denied as error:
        findings.add(False, str(error))
    if leaderless := leaderless_in(usable.values()):
        findings.add(False, f"No leader: {some_of(list(map(str, leaderless)))}. Start the brokers that hold them.")
    return usable


def _check_replicas(cluster: Cluster, settings: Settings, usable: dict[str, Topic], findings: Findings) -> None:
    wanted = settings.replicas or max(least_replicas(cluster, settings), min(len(cluster.brokers()), SAFE_REPLICAS))
    state = [settings.topic("journal"), settings.topic("snapshots")]
    for name, topic in usable.items():
        if topic.replicas < wanted:
            text = f"Topic {name} has {topic.replicas} of the {wanted} replicas that it should have."
            if name in settings.input_topics:  # It is not ours to change.
                findings.note(text)
            else:
                findings.add(False, f"{text} Add them with kafka-reassign-partitions.sh, or set `replicas`.")
        elif name in state:
            with suppress(Denied):  # Reported with the other rights.
                actual, safe = cluster.configs(name), durability(topic.replicas)
                if int(actual.get("min.insync.replicas", 1)) < int(safe["min.insync.replicas"]):
                    findings.note(f"Topic {name} needs min.insync.replicas=2 to keep its writes if a broker is lost.")
                if topic.replicas > 1 and actual.get("unclean.leader.election.enable") == "true":
                    findings.note(f"Topic {name} allows unclean leader elections, which can lose its writes.")


def _declared(
    cluster: Cluster, settings: Settings, usable: dict[str, Topic], findings: Findings
) -> tuple[dict[str, CampaignSpec], Counting]:
    names = [settings.topic(role) for role in ("journal", "snapshots", "recommendations")]
    if all(name in usable for name in names):
        layout = Layout(usable[names[0]], usable[names[1]])
        try:
            if problems := unsafe_settings(cluster, settings, layout):
                raise AdbanditError("\n".join(problems))
            catalogs = [shard.catalog for shard in read_outlines(cluster, layout)]
            return {c.name: c.spec for catalog in catalogs for c in catalog.declared}, catalogs[0].counting
        except AdbanditError as error:
            findings.add(False, str(error))
    return {}, Counting()


def _sample(
    cluster: Cluster, topic: Topic, decoder: Decoder, records: int, sample: RecentEvents, findings: Findings
) -> None:
    kinds, reasons = np.zeros(len(Kind), np.int64), Counter[str]()
    starts, seen = cluster.start_offsets(topic.led), set()
    for batch in newest(cluster, topic, records, decoder.reads_headers):
        rows, rejects = decoder(batch)
        sample.rows.append(rows)
        sample.note_whole(batch, rows, decoder, topic.size)
        kinds += np.bincount(rows["kind"], minlength=len(Kind))
        reasons.update(plain_reason(reason) for _, reason in rejects)
        times = rows["time"][rows["kind"] == Kind.IMPRESSION]
        if batch.partition not in seen and len(times):
            seen.add(batch.partition)
            if batch.offsets[0] > starts[batch.partition]:
                sample.complete_from_ms = max(sample.complete_from_ms, int(np.median(times[:9])))
    roles = [exclusions.ROLES[reader.kind] for reader in decoder.readers]
    counts = {role: int(kinds[list(KINDS_BY_ROLE[role])].sum()) for role in ("impressions", "clicks", *roles)}
    events, invalid = sum(counts.values()), int(kinds[Kind.INVALID])
    counts |= {"invalid": invalid, "ignored": int(kinds[Kind.IGNORED])}
    findings.facts.setdefault("topics", {})[topic.name] = counts | {"reasons": dict(reasons.most_common(MOST_NAMES))}
    if not kinds.any():
        findings.note(f"{topic.name} is empty, so its format could not be checked.")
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


def _check_join(
    sample: RecentEvents, declared: dict[str, CampaignSpec], counting: Counting, findings: Findings
) -> None:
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
        findings.add(False, f"{text} Check the time zones.") if late * 2 > len(delays) else findings.note(text)


def _check_names(names: Counter[tuple[str, str | None]], declared: dict[str, CampaignSpec], findings: Findings) -> None:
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
