"""Divides the rows into tests, and each test into the groups within which its ads are compared."""
