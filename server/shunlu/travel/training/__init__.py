"""What travel learns."""
