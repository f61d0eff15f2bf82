"""The order of the guesses. Each takes its columns from those that the earlier ones have left free."""

from producer_sim.compare.reading.columns.ad import take_ad
from producer_sim.compare.reading.columns.outcomes import question_conversions, take_clicks, take_impressions
from producer_sim.compare.reading.columns.sales import take_sales
from producer_sim.compare.reading.columns.times import take_time
from producer_sim.compare.reading.roles import Given, Roles
from producer_sim.compare.reading.table import Table

NEVER_SEGMENTS = ("other", "clicks", "impressions")  # Kinds of name.


def guess_roles(table: Table, given: Given, is_matrix: bool = False) -> Roles:
    """A table that gets neither clicks nor a value may be a matrix."""
    roles = Roles(table, given)
    take_sales(roles)
    if not is_matrix:
        take_clicks(roles)
    if roles["clicks"] or roles["value"]:
        take_impressions(roles)
        take_ad(roles)
        question_conversions(roles)
        if not roles["impressions"]:
            _take_ids_of_a_log(roles)
    _take_visitor(roles)
    take_time(roles)
    if "test" not in roles.given:
        roles["test"] = roles.named("test")
        roles["campaign"] = roles.named("campaign")
    if "segment" not in roles.given:
        roles["maybe"] = [at for at in roles.free() if roles.meanings[at].kind not in NEVER_SEGMENTS]
    return roles


def _take_ids_of_a_log(roles: Roles) -> None:
    roles.take_first("impression_id", roles.named("impression_id"))
    if roles["value"]:
        roles.take_first("order_id", roles.named("order_id"))


def _take_visitor(roles: Roles) -> None:
    """Totals need the plainest name. In a platform's report, `Customer ID` is the advertiser's and `ID` the row's."""
    candidates = roles.named("visitor", worst_rank=0) if roles["impressions"] else roles.named("visitor")
    roles.take_first("visitor", candidates)
