"""Plays an ad server against a real worker, from a file or from a made-up world."""
