"""A campaign's ads as the rows of text that people read."""

from consumer.results.report import CampaignReport
from policies.answers.answer import Answers
from policies.answers.wording import decimals


def ads_table(campaign: CampaignReport, answers: Answers) -> tuple[list[str], list[list[str]]]:
    """The headers and the rows. The rate and its interval are those of the reward."""
    sales = ["conversions", f"revenue {campaign.currency or ''}".strip()] if campaign.with_sales else []
    places, rows = decimals(answers.rates[ad].mean for ad in campaign.ads if ad in answers.rates), []
    priced = not campaign.reward.is_money or any(each.revenue for each in campaign.ads.values())
    for ad, row in campaign.ads.items():
        rate, interval = "-", "-"
        if row.impressions and priced and ad in answers.rates:
            rate, low, high = (campaign.reward.rate_text(each, places) for each in answers.rates[ad])
            interval = f"{low} to {high}"
        rows.append(
            [
                ad,
                f"{row.impressions:,}",
                f"{row.clicks:,}",
                *([f"{row.conversions:,}", f"{row.revenue:,}"] if campaign.with_sales else []),
                rate,
                interval,
                "paused" if row.paused else "-" if row.weight is None else f"{row.weight:.1%}",
            ]
        )
    return ["ad", "impressions", "clicks", *sales, campaign.reward.rate_column, "95% interval", "weight"], rows
