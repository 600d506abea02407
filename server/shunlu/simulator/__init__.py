"""A made-up city and its people. docs/ranking.md describes how they behave."""
