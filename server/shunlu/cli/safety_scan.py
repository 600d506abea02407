def scan() -> None:
    """Watch the trips in a table of points."""
