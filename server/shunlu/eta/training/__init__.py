"""Trains, evaluates and exports the ETA model."""
