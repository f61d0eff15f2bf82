"""How ads compare, from their counts: rates, lifts, intervals, changes and the verdict."""
