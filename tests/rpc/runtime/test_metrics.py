from tests.rpc.backend import order, refusal, trip


def test_metrics_count_calls_stages_rejections_and_the_book(backend):
    series = [
        ("shunlu_calls_total", {"method": "MatchOrders", "code": "OK"}),
        ("shunlu_calls_total", {"method": "MatchOrders", "code": "INVALID_ARGUMENT"}),
        ("shunlu_call_seconds_count", {"method": "MatchOrders"}),
        ("shunlu_stage_seconds_count", {"method": "MatchOrders", "stage": "rerank"}),
        ("shunlu_rejections_total", {"method": "UpsertOrders", "reason": "OFF_ROAD"}),
        ("shunlu_rejections_total", {"method": "MatchOrders", "reason": "MISSING_PLACE"}),
        ("shunlu_book_size", {"kind": "order"}),
    ]

    def read():
        backend.status()  # A call is counted just after its reply, and so before the next one's.
        return [backend.metric(name, **labels) for name, labels in series]

    before = read()
    backend.put(order(), order(), order((1, 11)), order(), order((1, 11)))
    for _ in range(4):
        backend.match(trip())
    refusal(backend.match, trip(None))
    assert [now - then for now, then in zip(read(), before, strict=True)] == [4, 1, 4, 4, 2, 1, 3]
