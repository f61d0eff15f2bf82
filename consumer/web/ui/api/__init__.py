"""The campaigns API, under /v1/campaigns."""
