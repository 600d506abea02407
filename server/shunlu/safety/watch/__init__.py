"""The watch monitors trips that are under way, and raises alerts."""
