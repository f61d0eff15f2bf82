"""What has been counted for each campaign: totals, histories, and the values of its features."""
