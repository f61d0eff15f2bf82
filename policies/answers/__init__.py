"""What people are told of a campaign: the finding, the gain and the segments, by name and in words."""
