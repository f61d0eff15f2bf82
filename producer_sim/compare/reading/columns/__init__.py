"""Guesses the role of each column that no flag names, from its name and its values."""
