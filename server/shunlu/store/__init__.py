"""Keyed, versioned, expiring records, and an ordered feed of their changes."""
