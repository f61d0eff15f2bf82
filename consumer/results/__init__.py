"""What a shard's state says. `status`, the metrics, the pages and `report` all take it from here."""
