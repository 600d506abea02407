"""The two kinds of feature that remember: sliding windows over events, and offline profiles."""
