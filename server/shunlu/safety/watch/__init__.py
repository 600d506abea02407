"""Trips under watch."""
