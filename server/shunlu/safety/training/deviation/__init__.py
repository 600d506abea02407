"""The learned generations of the deviation alert: trees, and a sequence network."""
