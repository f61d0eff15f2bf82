"""From a campaign's counts to its weights and its answers. Nothing here does I/O or keeps state."""
