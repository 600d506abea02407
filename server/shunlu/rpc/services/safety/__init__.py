"""SafetyService."""
