"""Holds the phrases that show each cue, in English and Chinese."""
