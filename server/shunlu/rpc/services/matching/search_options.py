"""Parses and checks a search's limit, filter, sort and attributes."""

from shunlu._native import MatchFilter, SortBy
from shunlu.errors import InvalidInput
from shunlu.features.attributes import checked_attributes
from shunlu.limits import MAX_BATCH, MAX_ID_BYTES, check_at_most
from shunlu.matching.checks import iso
from shunlu.matching.matcher import DEFAULT_LIMIT, MAX_LIMIT
from shunlu.matching.ranking.options import NO_OPTIONS, SearchOptions
from shunlu.rpc.services.converters import seconds
from shunlu.v1 import common_pb2
from shunlu.v1 import matching_pb2 as pb

SearchMessage = pb.MatchOrdersRequest | pb.MatchTripsRequest

_SORTS = {
    pb.SORT_BY_UNSPECIFIED: None,
    pb.SORT_BY_DETOUR: SortBy.DETOUR,
    pb.SORT_BY_PRICE: SortBy.PRICE,
    pb.SORT_BY_PICKUP_TIME: SortBy.PICKUP_TIME,
    pb.SORT_BY_APPROACH: SortBy.APPROACH,
}


def parse_limit(limit: int) -> int:
    check_at_most(limit, MAX_LIMIT, "matches", "limit")
    return limit or DEFAULT_LIMIT


def parse_options(request: SearchMessage) -> SearchOptions:
    has_filter, sort_by = request.HasField("filter"), request.sort_by
    if not (has_filter or sort_by or request.attributes):
        return NO_OPTIONS
    if sort_by not in _SORTS:
        known = ", ".join(pb.SortBy.keys()[1:])
        raise InvalidInput("BAD_VALUE", f"{sort_by} is none of {known}.", "sort_by")
    attributes = checked_attributes(request.attributes, "attributes")
    return SearchOptions(
        _filter(request.filter) if has_filter else None, _SORTS[sort_by], attributes
    )


def _filter(message: pb.MatchFilter) -> MatchFilter:
    check_at_most(len(message.exclude_ids), MAX_BATCH, "ids", "filter.exclude_ids")
    ids = message.exclude_ids[:]
    longest = max((len(id.encode()) for id in ids), default=0)
    check_at_most(longest, MAX_ID_BYTES, "bytes in one id", "filter.exclude_ids")
    earliest_s, latest_s = parse_open_window(message.pickup_window, "filter.pickup_window")
    return MatchFilter(
        min_price_minor=message.min_price_minor if message.HasField("min_price_minor") else None,
        max_detour_s=message.max_detour_s if message.HasField("max_detour_s") else None,
        earliest_pickup_s=earliest_s,
        latest_pickup_s=latest_s,
        exclude_ids=ids,
    )


def parse_open_window(
    window: common_pb2.TimeWindow, field: str
) -> tuple[float | None, float | None]:
    """Parses a window of which either end may be unset."""
    has = window.HasField
    earliest_s = seconds(window.earliest, f"{field}.earliest") if has("earliest") else None
    latest_s = seconds(window.latest, f"{field}.latest") if has("latest") else None
    if earliest_s is not None and latest_s is not None and latest_s < earliest_s:
        message = f"ends at {iso(latest_s)}, before it starts at {iso(earliest_s)}."
        raise InvalidInput("BAD_WINDOW", message, field)
    return earliest_s, latest_s
