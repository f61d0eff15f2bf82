"""`adbandit check`: would a worker run here, and count the right things? It changes nothing."""

from adbandit._errors import CannotDecodeYet
from adbandit._kafka.api import Cluster
from consumer.admin.check import (
    attribution,
    context_fields,
    conversion_fields,
    customer_fields,
    exclusions,
    optional_fields,
)
from consumer.admin.check.findings import Findings
from consumer.admin.check.matching import check_join, check_names
from consumer.admin.check.sample import KINDS_BY_ROLE, WHOLE_IMPRESSIONS, WHOLE_RECORDS, RecentEvents, sample_topic
from consumer.admin.check.topics import check_replicas, check_topics, read_declared
from consumer.admin.check.whole_records import WholeRecords
from consumer.config.campaigns_file import CampaignsFile, CampaignSpec, Counting
from consumer.config.files import counted
from consumer.config.settings import Settings
from consumer.decoding.decoder import decoders
from consumer.journal.rows import MAX_APP_FEATURES, is_of, joined


def check(cluster: Cluster, settings: Settings, records: int, file: CampaignsFile | None) -> Findings:
    sells = "conversions" in settings.inputs
    findings, sample = Findings(), RecentEvents(most_whole=WHOLE_IMPRESSIONS if sells else WHOLE_RECORDS)
    by_topic = decoders(settings, sample.note_names)
    brokers = len(cluster.brokers())
    findings.add(True, f"Connected to {settings.bootstrap_servers} ({counted(brokers, 'broker')}).")
    usable = check_topics(cluster, settings, findings)
    check_replicas(cluster, settings, usable, findings)
    declared, counting = read_declared(cluster, settings, usable, findings)
    declared |= file.campaigns if file else {}
    features = sorted({feature for spec in declared.values() for feature in spec.context})[:MAX_APP_FEATURES]
    for name, decoder in by_topic.items():
        decoder.read_features(features)
        if name in usable:
            try:
                sample_topic(cluster, usable[name], decoder, records, sample, findings)
            except CannotDecodeYet as error:
                findings.add(False, f"{name} cannot be decoded now: {error}")
    findings.facts["exclude"] = exclusions.counts(by_topic.values())
    for good, text in exclusions.findings(findings.facts["exclude"], settings):
        findings.add(good, text)
    counting = (file and file.counting) or counting
    check_join(sample, declared, counting, findings)
    check_names(sample.names, declared, findings)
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
    # An order's impression or click may be behind an open transaction.
    is_in_time = rows["time"] < sample.readable_until_ms("impressions", "clicks")
    judged = rows[is_in_time | ~is_of(rows, *KINDS_BY_ROLE["conversions"])]
    attributed = attribution.attributed(judged, declared, counting, sample.complete_from_ms)
    if attributed.judged:
        findings.facts["orders"] = attributed._asdict()
    for good, text in attribution.findings(judged, attributed, declared, is_partial=bool(sample.complete_from_ms)):
        findings.add(good, text)
    for text in conversion_fields.advice(rows, declared):
        findings.note(text)
