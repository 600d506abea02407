"""What delivery times learn."""
