"""Trains the chat classifier."""
