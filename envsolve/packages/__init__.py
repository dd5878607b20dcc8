"""Deriving and checking the knowledge from published packages. Only the CLI imports this."""
