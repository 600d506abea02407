"""Assesses the risks of a booking before its trip."""
