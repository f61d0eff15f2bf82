"""The simulator and the `adbandit-sim` command. Nothing here is a public API."""
