"""The HTTP server that `serve` and `ui` share."""
