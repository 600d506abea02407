"""Sending to a random test of the model, and measuring what that added."""
