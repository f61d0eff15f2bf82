"""A campaign's counts by day, in a form that is easy to compare."""

from consumer.results.sections.breakdown import By, breakdown


def daily(case, first=None, last=None):
    return [(row.day, row.ad, row.counts) for row in breakdown(case, By.DAY, first, last) if row.day]
