"""The column of the time, or the two of a date and a time of day."""

from producer_sim.compare.reading.roles import Roles
from producer_sim.compare.reading.table import Table
from producer_sim.compare.reading.values import CLOCK, DATE, each, is_missing


def take_time(roles: Roles) -> None:
    if "time" in roles.given:
        return
    table = roles.table
    unnamed = [at for at in roles.free() if not roles.meanings[at].kind and holds_dates(table, at)]
    varying_first = sorted([*roles.named("time"), *unnamed], key=lambda at: len(table.distinct(at)) < 2)
    roles.take_first("time", varying_first)
    if varying_first and not CLOCK.search(table.distinct(varying_first[0])[0]):
        times_of_day = [at for at in roles.named("time") if all(map(CLOCK.fullmatch, table.distinct(at)))]
        roles["time"] += times_of_day[:1]


def holds_dates(table: Table, at: int) -> bool:
    """One that is often empty, such as the time of a purchase, is a result."""
    values, cells = table.distinct(at), table.sample[at]
    dates = sum(bool(DATE.fullmatch(value)) for value in values)
    others = len(values) - dates  # Such as the label of a totals row.
    return dates >= max(1, others) and each(cells, is_missing, bool).sum() <= 3 + len(cells) / 50
