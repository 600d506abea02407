"""Imports a road network, keeps it in a folder, and routes on it."""
