"""TravelService."""
