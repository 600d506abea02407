"""A/B tests: who is in which arm, and what difference it made."""
