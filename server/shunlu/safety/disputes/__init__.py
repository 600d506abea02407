"""Decides who is responsible for a cancellation or a dispute."""
