"""What a file's counts say about its ads, and what each policy would have earned."""
