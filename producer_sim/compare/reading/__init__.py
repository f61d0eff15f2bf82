"""Reads users' files of results."""
