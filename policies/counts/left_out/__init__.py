"""The events that are counted, but must not be learned from."""
