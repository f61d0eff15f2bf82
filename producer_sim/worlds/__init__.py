"""Plays policies against worlds whose truth is known."""
