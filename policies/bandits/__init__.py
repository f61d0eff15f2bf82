"""The policies: each turns the counts of a campaign's ads into their weights."""
