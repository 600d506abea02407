"""Lets a fix that is on time replace one from the future, which would hide all fixes until then."""

from collections.abc import Sequence

from shunlu.errors import InvalidInput, ShunluError
from shunlu.matching.book import Book
from shunlu.matching.items import Progress, Trip
from shunlu.matching.progress import FixReport
from shunlu.matching.records import to_record
from shunlu.matching.transaction import BookTransaction
from shunlu.matching.writes import corrects_future_fix, with_corrected_fix


def replace_future_fixes(
    book: Book,
    reports: Sequence[FixReport | InvalidInput],
    errors: Sequence[ShunluError | None],
    now_s: float,
) -> list[ShunluError | None]:
    """Takes the errors of `report_progress`, and returns them without those that this mends."""
    latest: dict[str, tuple[int, FixReport]] = {}
    for i, (report, error) in enumerate(zip(reports, errors, strict=True)):
        if error and error.reason == "OLDER_FIX" and isinstance(report, FixReport):
            id = report.trip_id
            stored = book.view.live_trip(id, now_s)
            is_latest = id not in latest or latest[id][1].time_s <= report.time_s
            if stored and is_latest and corrects_future_fix(report.time_s, stored.trip, now_s):
                latest[id] = i, report
    remaining = list(errors)
    if latest:
        positions, fixes = zip(*latest.values(), strict=True)
        outcomes = book.transact_each(Trip.KIND, fixes, lambda x: x.trip_id, _replace_fix, now_s)
        for i, outcome in zip(positions, outcomes, strict=True):
            if outcome is not False:
                remaining[i] = outcome if isinstance(outcome, ShunluError) else None
    return remaining


def _replace_fix(report: FixReport, book: BookTransaction) -> bool:
    """Writes the trip again at the same version. Returns False if another write came first."""
    stored, trip = book.get(Trip.KIND, report.trip_id), book.trip(report.trip_id)
    if not (stored and trip and corrects_future_fix(report.time_s, trip, book.now_s)):
        return False
    assert trip.progress
    progress = Progress(report.place, report.time_s, trip.progress.served)
    trip = book.snapper.tracked(with_corrected_fix(trip, progress), None, book.now_s)
    snapped = book.snapper.trip(trip, book.now_s)
    if snapped.off_road:
        raise InvalidInput("OFF_ROAD", "is near no road that leads to the next stop.", "place")
    expires_s = max(snapped.expires_s, stored.expires_s)
    book.put(to_record(trip, expires_s, book.now_s, wins_ties=stored.wins_ties), snapped)
    return True
