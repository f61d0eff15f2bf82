"""Finds the stretches in which an ad had next to no clicks, and weighs the evidence for each.

Start with search.py. docs/adaptive.md gives the rules and their reasons.
"""

from policies.inference.dips.dip import Dip
from policies.inference.dips.search import can_have_dips, find_dips

__all__ = ["Dip", "can_have_dips", "find_dips"]
