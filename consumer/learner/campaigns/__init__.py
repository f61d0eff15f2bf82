"""The campaigns as commands have defined them, and the record of those commands. It holds no counts."""
