"""How far a shard has come, in its inputs and in time."""
