"""The parts of a campaign's result. result.py puts them together."""
