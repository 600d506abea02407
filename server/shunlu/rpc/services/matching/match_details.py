"""Adds to a search's matches what `with_items`, `with_routes` and `explain` ask for."""

from dataclasses import dataclass

from shunlu._native import check_deadline
from shunlu.geo import encode_line
from shunlu.matching import lookups
from shunlu.matching.book import Book
from shunlu.matching.items import Item, Order
from shunlu.matching.match_routes import route_of
from shunlu.matching.matcher import Matcher
from shunlu.matching.ranking.result import Ranking
from shunlu.matching.records import ORDERS
from shunlu.rpc.services.matching.formatting import Formatter
from shunlu.rpc.services.matching.search_options import SearchMessage
from shunlu.v1 import matching_pb2 as pb

# A list or a page stays under the 4 MiB that clients accept by default.
MAX_LIST_BYTES = 3 << 20


@dataclass(frozen=True)
class MatchDetails:
    book: Book
    format: Formatter

    def encode(
        self, matcher: Matcher, ranking: Ranking, request: SearchMessage
    ) -> tuple[Ranking, bytes]:
        """Returns the part of the ranking that is listed, and a response with only its matches.

        The list ends before it grows too large, and leaves out an item that has gone meanwhile.
        """
        items = self._items(ranking) if request.with_items else {}
        plain = pb.MatchOrdersResponse.FromString(self.format.matches(ranking))
        contributions = ranking.contributions() if request.explain else None
        places, encoded = list[int](), bytearray()
        for place, (id, match) in enumerate(zip(ranking.ids, plain.matches, strict=True)):
            check_deadline(0)
            if request.with_items:
                if (item := items.get(id)) is None:
                    continue
                if isinstance(item, Order):
                    match.order.CopyFrom(self.format.order(item))
                else:
                    match.trip.CopyFrom(self.format.trip(item))
            if request.with_routes:
                line, overlap = route_of(matcher, ranking, place)
                match.route_polyline6 = encode_line(line, self.format.datum)
                if overlap is not None:
                    match.route_overlap = overlap
            for each in contributions[place] if contributions else ():
                match.contributions.add(**each._asdict())
            entry = pb.MatchOrdersResponse(matches=[match]).SerializeToString()
            if places and len(encoded) + len(entry) > MAX_LIST_BYTES:
                break
            places.append(place)
            encoded += entry
        return ranking.only(places), bytes(encoded)

    def _items(self, ranking: Ranking) -> dict[str, Item]:
        kind, ids, now_s = ranking.query.topic, ranking.ids, ranking.query.time_s
        records = lookups.live(self.book.store.read(kind, ids, now_s), ids, now_s)
        if kind == Order.KIND:
            return {id: ORDERS.decode(record) for id, record in records.items()}
        trips = lookups.trips_with_fixes(self.book, list(records.values()), now_s)
        return dict(zip(records, trips, strict=True))
