"""Plays the ad server from a file."""
