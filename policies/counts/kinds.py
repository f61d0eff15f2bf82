"""The kinds of count, as places along a table's axis. A table has the first few, or all of one row below."""

IMPRESSIONS, CLICKS, CONVERSIONS = range(3)
UNITS, MILLIONTHS = 3, 4  # Exact revenue. It is kept in two parts, so that neither sum can overflow.
REVENUE = 3  # Revenue in thousandths, in the tables that only serve estimates.
BY_SLOT = 4  # Where a table goes on with the impressions in each slot of a page, from the first.
