"""What needs attention. It is one list for `status`, the pages and the alerts. An entry goes with its cause."""
