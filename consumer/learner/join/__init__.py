"""The rules of counting: what becomes of each event, and which ids are kept to decide that."""
