"""From an old log to a running campaign: its probabilities, its control, and its export."""
