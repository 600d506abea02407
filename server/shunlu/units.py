HOUR_S = 3600
DAY_S = 24 * HOUR_S


def to_microsecond(time_s: float) -> float:
    """Rounds a time as a round trip through a protobuf Timestamp does."""
    whole_s, us = divmod(round(time_s * 1e6), 10**6)
    return whole_s + us * 1000 / 1e9
