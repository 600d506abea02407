"""Risk assessment before a trip."""
