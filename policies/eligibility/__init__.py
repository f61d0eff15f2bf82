"""Allows for ads that only part of the audience may see. docs/limits.md describes it."""
