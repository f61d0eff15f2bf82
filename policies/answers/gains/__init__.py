"""What a campaign has gained over a baseline. gain.py picks the method."""
