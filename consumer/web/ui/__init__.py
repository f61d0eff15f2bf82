"""`adbandit ui`: the live results pages, and the campaigns API."""
