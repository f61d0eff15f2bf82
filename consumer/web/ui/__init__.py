"""`adbandit ui`: the live results pages."""
