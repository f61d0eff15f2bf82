"""Joins orders and refunds to the clicks and views that they followed."""
