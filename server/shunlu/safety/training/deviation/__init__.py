"""Trains the two kinds of deviation model: trees, and a sequence network."""
