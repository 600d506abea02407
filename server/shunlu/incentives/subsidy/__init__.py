"""Subsidies by origin, destination and time."""
