"""What is counted for a campaign, and the forms in which the other packages take it."""
