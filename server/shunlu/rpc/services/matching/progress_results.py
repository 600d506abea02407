"""The reply to ReportProgress."""

from collections.abc import Mapping, Sequence

from shunlu import _native
from shunlu.errors import ShunluError
from shunlu.matching.obstacles import in_words
from shunlu.matching.view import View
from shunlu.rpc.services.batches import echoed_id
from shunlu.rpc.services.matching.formatting import obstacles
from shunlu.v1 import matching_pb2 as pb


def progress_results(
    view: View,
    trip_ids: Sequence[str],
    errors: Sequence[ShunluError | None],
    watch_news: Mapping[int, pb.ProgressResult],
    now_s: float,
) -> bytes:
    """Each result has its trip's plan after the whole batch, even if its fix was refused."""
    trips = [_planned(view, id, now_s) for id in trip_ids]
    ids, extras = list(trip_ids), [b""] * len(trips)
    for i, broken in enumerate(_native.broken_limits(trips, now_s)):
        if (error := errors[i]) or broken:
            extra = pb.ProgressResult(obstacles=obstacles(in_words(broken)))
            if error:
                ids[i], extra.reason, extra.message = echoed_id(ids[i]), error.reason, str(error)
            extras[i] = extra.SerializeToString()
    for i, news in watch_news.items():
        extras[i] += news.SerializeToString()
    return _native.encode_progress(ids, trips, extras, now_s)


def _planned(view: View, id: str, now_s: float) -> _native.Trip | None:
    stored = view.live_trip(id, now_s)
    if stored and stored.snapped and (stored.moving or not stored.snapped.is_regular):
        return stored.snapped.days[0]
    return None
