"""Training and offline evaluation of travel models."""
