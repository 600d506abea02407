"""Features that domains share: real-time aggregates, offline profiles and users' own columns."""
