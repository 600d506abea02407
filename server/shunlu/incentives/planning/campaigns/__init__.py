"""Campaigns as randomised tests of a model against random targeting."""
