"""Advice before, during and after a ride."""
