from shunlu.geo import Datum
from shunlu.rpc.services.matching.formatting import Formatter
from shunlu.rpc.services.matching.match_details import MatchDetails
from shunlu.stopwatch import Stopwatch
from shunlu.store.records import Removal
from shunlu.v1 import matching_pb2 as pb
from tests.matching import books
from tests.matching.books import NOW_S
from tests.rpc.backend import order, trip


def test_a_list_of_large_items_is_cut_short_and_the_next_page_goes_on(backend):
    blocked_ids = [f"{i:0128}" for i in range(1000)]
    riders = [order(blocked_ids=blocked_ids) for _ in range(40)]
    backend.put(*riders)
    first = backend.match(trip(), limit=1000, with_items=True)
    # An id takes 131 bytes, so an order takes over 131 kB, and 3 MiB hold 23.
    assert (len(first.matches), first.feasible_count) == (23, 40)
    listed = [match.order.order_id for match in first.matches]
    second = backend.match(trip(), limit=1000, with_items=True, filter={"exclude_ids": listed})
    listed += [match.order.order_id for match in second.matches]
    assert sorted(listed) == [rider.order_id for rider in riders]


def test_an_item_that_goes_during_the_search_is_neither_listed_nor_logged(tmp_path):
    with books.opened_book(tmp_path) as book:
        books.put(book, books.order("long", "b"), books.order("short", "c"))
        ranking, _ = book.matcher.match_orders(books.trip(""), 9, NOW_S, Stopwatch())
        book.remove([Removal("order", "long")], NOW_S)
        details = MatchDetails(book, Formatter(Datum.WGS84, estimated=False))
        request = pb.MatchOrdersRequest(with_items=True)
        listed, encoded = details.encode(book.matcher, ranking, request)
    (match,) = pb.MatchOrdersResponse.FromString(encoded).matches
    assert (match.order_id, match.order.order_id, listed.ids) == ("short", "short", ["short"])
    assert listed.rows.tobytes() == ranking.rows[1:].tobytes()
    assert listed.features.tobytes() == ranking.features[1:].tobytes()
