"""What a campaign should show, and when that is worth working out again."""
