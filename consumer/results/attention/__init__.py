"""What needs attention. It is one list, for `status`, the pages and the alerts, and an entry goes when its cause does."""
