"""Uplift models of a trial whose treatment is a number."""
