"""Trains the risk, responsibility and deviation models."""
