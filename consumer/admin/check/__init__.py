"""Fitting adbandit to a cluster: `check`, `topics` and `dead-letters`."""
