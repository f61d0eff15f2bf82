"""Where a history keeps the ads that were removed, so that only live ads cost time."""
