"""Destinations and travel products, from a traveller's state."""
