"""What every HTTP port shares. It needs no extra, since the worker has a port too."""
