"""Gives the times of a column in one form, however they were written."""
