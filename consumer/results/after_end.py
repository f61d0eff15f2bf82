"""Takes what was counted after a campaign's end out of its totals, so that a final result stands still."""

from dataclasses import replace

from consumer.results.counted import by_ad
from consumer.results.report import CampaignReport
from consumer.results.sections.after_view import Sold
from policies.counts.left_out.sifted import AFTER_END, SiftedHistory
from policies.counts.parts.sales import Sales
from policies.counts.tables import grown


def up_to_its_end(report: CampaignReport, history: SiftedHistory, ads: list[str]) -> CampaignReport:
    """`ads` are all that it has had."""
    if AFTER_END not in history.apart:
        return report
    after_view, sales = report.after_view, history.apart[AFTER_END].part(Sales)
    if after_view and sales:
        later = zip(ads, grown(history.apart[AFTER_END].after_view_by_ad(), (3, len(ads))).T.tolist(), strict=True)
        after_view = {ad: after_view[ad].minus(Sold.of(*row)) for ad, row in later}
    rows = dict(report.ads)
    for ad, counts in by_ad(ads, history.totals_apart(AFTER_END)).items():
        if row := rows.get(ad):
            rows[ad] = replace(row, **{name: getattr(row, name) - count for name, count in counts._asdict().items()})
    if after_view:
        rows = {ad: replace(row, after_view=after_view[ad]) for ad, row in rows.items()}
    return replace(report, ads=rows, after_view=after_view)
