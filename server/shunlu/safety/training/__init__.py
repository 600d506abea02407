"""What safety learns."""
