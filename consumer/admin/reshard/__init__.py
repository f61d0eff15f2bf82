"""Changes the shard count, and keeps every count and id."""

from consumer.admin.reshard.run import reshard

__all__ = ["reshard"]
