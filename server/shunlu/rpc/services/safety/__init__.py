"""Implements SafetyService."""
