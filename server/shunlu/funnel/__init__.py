"""Conversion models over all impressions, trained from a user's table."""
