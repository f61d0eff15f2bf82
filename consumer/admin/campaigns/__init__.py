"""The commands that change campaigns."""
