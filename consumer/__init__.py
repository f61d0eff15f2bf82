"""The worker and the `adbandit` command. Nothing here is a public API."""
