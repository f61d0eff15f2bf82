"""The columns that name the ad."""

from producer_sim.compare.reading.columns.times import holds_dates
from producer_sim.compare.reading.roles import FLAGS, SECOND_HEADLINE, Roles
from producer_sim.compare.reading.table import Table
from producer_sim.compare.reading.values import DATE, WORDS, each, is_blank, is_total, meaning_of, plain

ITEM_ID = meaning_of("item id")  # Beside an ad's name, it is that of a product.


def take_ad(roles: Roles) -> None:
    """Without a name or an id, the ads are the groups, campaigns or tests, the files, or the one column left."""
    if "ad" in roles.given:
        return
    table = roles.table
    _take_name_and_id(roles)
    if not roles["ad"]:
        for kind in ("group", "campaign", "test"):
            roles.take_best("ad", [at for at in roles.named(kind) if _may_vary(table, at)])
        if table.sources:
            _take_source(roles)
    free = roles.free()
    roles.take_first("ad", [at for at in free if _holds_pivot_names(table, at)])
    if len(free) == 1 and not roles.meanings[free[0]].kind and not holds_dates(table, free[0]):
        roles.take_first("ad", free)
    if not roles["ad"]:
        matrix = "" if roles["impressions"] else " If each column is an ad, add --matrix."
        problem = "no column clearly names the ad. Name it with --ad-column, or give a file or a sheet for each ad."
        raise table.refusal(f"{problem}{matrix}")


def _take_name_and_id(roles: Roles) -> None:
    """The headlines come too, if there are several or some ads have no name."""
    table, named = roles.table, roles.named("ad")
    candidates = [at for at in named if _may_vary(table, at)] or named
    has_second_headline = any(roles.meanings[at] == SECOND_HEADLINE for at in roles.free())
    lacks_names = bool(candidates) and any(map(is_blank, table.distinct(candidates[0])))
    if has_second_headline or lacks_names:
        rivals = [at for at in candidates[1:] if not roles.is_headline(at)]
        roles.take_best("ad", candidates[:1] + rivals)
        roles["ad"] += [at for at in roles.free() if roles.is_headline(at)]
    else:
        roles.take_best("ad", candidates)
    ids = [at for at in roles.named("ad_id") if not roles.is_headline(at)]
    if named:
        ids = [at for at in ids if roles.meanings[at] != ITEM_ID]
    roles["ad"] += ids[:1]


def _take_source(roles: Roles) -> None:
    """Each of several files or sheets is an ad, unless they have groups or campaigns that could be."""
    table = roles.table
    names, sample = table.names, table.sample
    source = len(names) - 1
    for at in roles["ad"]:
        cells = sample[at][~each(sample[at], is_blank, bool) & ~each(sample[at], is_total, bool)]
        if cells.groupby(sample[source]).nunique().max() > 1:
            problem = f"{names[at]!r} and {names[source]!r} could each be the ad column."
            raise table.refusal(f"{problem} Choose one with {FLAGS['ad']}.")
        if cells.nunique() > 1:
            return
    roles["ad"] = [source]
    table.notes.append(f"Each {names[source]} is taken for an ad.")


def _holds_pivot_names(table: Table, at: int) -> bool:
    """A pivot table's labels may have dates among them, as the names of groups."""
    if plain(table.names[at]) not in WORDS["pivot"]:
        return False
    return any(not (DATE.fullmatch(cell) or is_total(cell) or is_blank(cell)) for cell in table.distinct(at))


def _may_vary(table: Table, at: int) -> bool:
    """The sample of a sorted file may hold only one of a column's values."""
    return sum(not is_blank(cell) for cell in table.distinct(at)) > (0 if table.is_long else 1)
