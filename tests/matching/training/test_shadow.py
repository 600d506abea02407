import pytest

from shunlu import api
from shunlu.errors import InvalidInput
from shunlu.events.event import Kind
from shunlu.model_kinds import model_registry
from tests.cli.run import shunlu
from tests.events.serving import event, opened_app, search
from tests.matching.books import NOW_S, put
from tests.matching.ranking.high_street_searches import order_from
from tests.models.graphs import promote, weighted_sum


def shadowed_logs(home, clicks):
    """The served ranker lists a, b and c, and its shadow would list c, b and a."""
    promote(home, weighted_sum({"order.x": -1})).add("one_off", weighted_sum({"order.x": 1}))
    model_registry(home).shadow("one_off", 2)
    with opened_app(home / ".state", models=home) as app:
        for x, id in enumerate("abc"):
            put(app.book, order_from(id, 200 + 300 * x, attributes={"x": str(x)}))
        for clicked in clicks:
            request_id, ranking = search(app)
            assert ranking.ids == ["a", "b", "c"]
            if clicked:
                app.recorder.record([event(Kind.CLICKED, request_id, clicked)], NOW_S)
        app.recorder.flush(NOW_S)
    return home / ".state/logs"


def test_a_shadow_is_compared_on_the_clicks(tmp_path):
    logs = shadowed_logs(tmp_path, ["c"] * 30 + ["a"] * 10 + [None] * 5)
    result = api.compare_shadow("one_off", logs=logs, complete=True, quiet=True)
    # A click on the first of a list has an NDCG of 1, and one on the third has 1 / log2(4).
    assert result.table.set_index("figure").value.to_dict() == pytest.approx(
        {"same_first": 0, "same_top": 1, "served_ndcg": 0.625, "shadow_ndcg": 0.875, "gain": 0.25}
    )
    assert result.notes[-1].startswith("one_off/2 is clearly better than one_off/1")
    assert result.figures["request_count"] == 45


def test_before_any_event_it_reports_agreement_alone(tmp_path):
    logs = shadowed_logs(tmp_path, [None] * 3)
    ran = shunlu("models", "compare", "one_off/2", "--logs", logs, "--out", tmp_path / "page.html")
    assert "0 requests have a click" in ran.out
    assert "same first match" in (tmp_path / "page.html").read_text()
    with pytest.raises(InvalidInput, match="no request on which one_off/1 ran in the shadow"):
        api.compare_shadow("one_off/1", logs=logs)
