"""MatchingService."""
