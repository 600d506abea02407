"""Reads chat for its meaning, with a trained classifier over a sentence encoder."""
