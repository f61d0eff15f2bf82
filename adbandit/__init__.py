"""The ad server's side of adbandit."""
