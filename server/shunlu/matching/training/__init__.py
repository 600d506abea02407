"""Learning to rank matches."""
