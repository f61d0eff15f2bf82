"""Reading an app's state for `status` and `report`, with no worker's help."""
