"""The columns of the clicks and the impressions. A file without the latter is a log."""

from producer_sim.compare.reading.roles import FLAGS, NONE, Roles
from producer_sim.compare.reading.values import WORDS, count, each, meaning_of, number, plain, sales_meaning_of

# Entries in the table of spellings, each by one of its names.
IMPRESSIONS, PEOPLE = meaning_of("impressions"), meaning_of("visitors")
UNIQUE_CLICKS, CLICK_TIME, CONVERSIONS = meaning_of("unique clicks"), meaning_of("click time"), meaning_of("converted")


def take_clicks(roles: Roles) -> None:
    """Where the file counts people and not impressions, one who clicks twice counts once."""
    clicks = roles.named("clicks", worst_rank=CLICK_TIME.rank - 1)
    shown = roles["impressions"] or roles.named("impressions")
    if shown and not IMPRESSIONS <= roles.meanings[shown[0]] < PEOPLE:
        clicks.sort(key=lambda at: roles.meanings[at] != UNIQUE_CLICKS)
    events = [at for at in roles.named("event") if roles.has_events(at)]
    roles.take_best("clicks", clicks or events or roles.named("clicks"))
    if roles["value"] and not roles["clicks"] and not shown and "clicks" not in roles.given:
        _refuse_orders_without_views(roles)


def _refuse_orders_without_views(roles: Roles) -> None:
    """Such a log of events would be read as if each purchase were an impression."""
    table = roles.table
    for at in roles.named("event"):
        name = table.names[at]
        if plain(name) != "type" and set(map(plain, table.distinct(at))) & WORDS["order"]:
            raise table.refusal(
                f"{name!r} has purchases, but no views. Call those events `view`. "
                f"If every row is an impression, add {FLAGS['clicks']} {NONE}."
            )


def question_conversions(roles: Roles) -> None:
    """Conversions stand in for clicks, unless a column of unknown name lies between them and the impressions."""
    if "clicks" in roles.given or not roles["clicks"] or roles.meanings[roles["clicks"][0]] != CONVERSIONS:
        return
    table, [taken] = roles.table, roles["clicks"]
    names, top = table.names, table.sample[:200]
    if not roles["impressions"] or roles.meanings[roles["impressions"][0]] != IMPRESSIONS:
        table.notes.append(f"No column holds clicks, so {names[taken]!r} is counted in their place.")
        return
    conversions, shown = each(top[taken], count), each(top[roles["impressions"][0]], count)
    for at in roles.free():
        if roles.meanings[at].kind or sales_meaning_of(names[at]):
            continue
        counts = each(top[at], count)
        is_between = (counts >= conversions) & (counts <= shown) & (counts > 0)
        if is_between.mean() > 0.5:
            problem = f"no column is called clicks, and {names[at]!r} or {names[taken]!r} could stand for them."
            raise table.refusal(f"{problem} Choose one with {FLAGS['clicks']}.")
    table.warn(f"No column holds clicks, so the ads are compared by {names[taken]!r} per impression.")


def take_impressions(roles: Roles) -> None:
    roles.take_best("impressions", [at for at in roles.named("impressions") if _counts_impressions(roles, at)])


def _counts_impressions(roles: Roles, at: int) -> bool:
    """A log may have a column `impression` that numbers its rows, or the page views of a visitor who converted."""
    top, clicks = roles.table.sample[:50], next(iter(roles["clicks"]), None)
    if len(top) < 4 or (clicks is not None and not top[clicks].map(count).isin([0, 1]).all()):
        return True
    if roles["value"] and roles.meanings[at] != IMPRESSIONS and roles.named("visitor", worst_rank=0):
        return False
    if clicks is not None and _is_outcome_of_the_row(roles, clicks, at):
        return False
    numbers_the_rows = (top[at].map(count).diff()[1:] == 1).all()
    holds_ids = plain(roles.table.names[at]) == "impression" and top[at].is_unique
    return not numbers_the_rows and not holds_ids


def _is_outcome_of_the_row(roles: Roles, clicks: int, shown: int) -> bool:
    """A visitor who came back did so once, however many sessions they had."""
    table = roles.table
    names, cells = table.names, table.distinct(clicks)
    if not _are_zero_or_one(cells) or _are_zero_or_one(table.distinct(shown)):
        return False
    in_words = any(cell.isalpha() and number(cell) == 1 for cell in cells)
    of_impressions = roles.meanings[shown] == IMPRESSIONS
    is_click = roles.meanings[clicks].kind == "clicks" and roles.meanings[clicks] != CONVERSIONS
    if is_click and not in_words and (of_impressions or "clicked" not in plain(names[clicks])):
        return False
    flag = f"{FLAGS['impressions']} {names[shown]!r}"
    if in_words or roles["visitor"] or roles.named("visitor", worst_rank=0):
        table.warn(
            f"{names[clicks]!r} is yes or no, so each row counts once. To divide by {names[shown]!r}, add {flag}."
        )
        return True
    if of_impressions:
        return False
    raise table.refusal(
        f"{names[clicks]!r} is only ever 0 or 1. If each row is one visitor, add {FLAGS['impressions']} {NONE}. "
        f"If the rows are totals, add {flag}."
    )


def _are_zero_or_one(cells: list[str]) -> bool:
    return set(map(count, cells)) <= {0, 1}
