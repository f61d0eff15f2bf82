"""What can make a comparison of ads mislead, and how each is noticed."""
