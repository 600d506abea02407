"""Matches drivers and riders on real roads."""
