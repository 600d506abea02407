"""Whom an offer moves, and how a budget is best spent."""
