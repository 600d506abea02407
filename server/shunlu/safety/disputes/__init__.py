"""Who is responsible for a cancellation or a dispute."""
