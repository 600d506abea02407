"""What was offered and what became of it: a durable journal, and logs in Parquet."""
