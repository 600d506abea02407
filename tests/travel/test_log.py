import pytest

from shunlu.cli.travel_flags import _steps
from shunlu.errors import InvalidInput
from shunlu.geo import Place
from shunlu.tables import ReadOptions
from shunlu.travel.actions import Kind
from shunlu.travel.catalogue import Item
from shunlu.travel.training.impressions import STEPS, impressions_of
from shunlu.travel.training.log import Log, read_log
from shunlu.travel.training.signals import describe, lacking
from tests.travel.world import CATALOGUE, did

DIRTY = """User;Item;Event;Timestamp
007;a;Purchase;2024-01-03 10:00
007;a;click;2024-01-03 09:00
007;a;click;2024-01-03 09:00
7;a;buy;2024-01-03 11:00
7;gone;Add to cart;2024-01-03 12:00
7;;search;2024-01-03 13:00
7;;click;2024-01-03 14:00
7;a;teleport;2024-01-03 15:00
7;a;4;2024-01-03 16:00
"""


def read(tmp_path, actions, items=None, **spellings):
    (tmp_path / "log.csv").write_text(actions)
    (tmp_path / "items.csv").write_text(items or "")
    return read_log(
        tmp_path / "log.csv", items and tmp_path / "items.csv", ReadOptions("UTC"), spellings
    )


def test_each_fault_is_treated_and_counted(tmp_path):
    items = "id,latitude,lon,price,Stars,available\na,1,2,30,Five,no\na,,,,,\nb,0,0,,,\nc,99,2,,,\n"
    log = read(tmp_path, DIRTY, items, **{"4": Kind.WISH})
    kinds = [(user, action.kind.name) for user, action in log.entries]
    assert kinds == [
        ("007", "CLICK"),
        ("007", "BUY"),
        *(("7", k) for k in ("BUY", "CART", "SEARCH", "WISH")),
    ]
    assert log.counts == {
        "rows": 9,
        "set_aside": 2,
        "repeated": 1,
        "out_of_order": 1,
        "unknown_item": 1,
        "purchase_without_click": 1,
    }
    assert log.catalogue.items == [
        Item("a", Place(1, 2), price=30, available=False, tags=("stars=five",)),
        Item("b"),
    ]
    said = "\n".join(describe(log))
    for part in (
        "1 REPEATED_ITEM",
        "1 BAD_PLACE",
        "log.csv, row 9: action: 'teleport'",
        "1 MISSING_ID",
    ):
        assert part in said
    assert lacking(log)[:3] == ["impressions", "micro actions", "users' places"]


def test_views_with_no_clicks_are_page_views_unless_the_user_says_otherwise(tmp_path):
    text = "user_id,item_id,time,action\nu,a,2024-01-01,view\nu,a,2024-01-02,buy\n"
    assert read(tmp_path, text).kinds() == {Kind.CLICK, Kind.BUY}
    assert read(tmp_path, text, view=Kind.VIEW).kinds() == {Kind.VIEW, Kind.BUY}
    assert read(tmp_path, text.replace("view", "impression")).kinds() == {Kind.VIEW, Kind.BUY}


def test_a_log_with_nothing_to_learn_from_is_refused(tmp_path):
    with pytest.raises(InvalidInput, match=r"no click, visit or purchase of an item of items\.csv"):
        read(tmp_path, DIRTY, "item_id\nother\n")


def test_actions_are_credited_to_the_latest_impression_of_their_item():
    own = [did("view", "inn", 30), did("view", "inn", 20), did("cart", "inn", 19.9)]
    own += [did("view", "dive", 20), did("buy", "dive", 19.9), did("click", "ice", 19)]
    own += [did("view", "hostel", 20), did("click", "hostel", 12), did("view", "palace", 0)]
    entries = sorted(((f"u{n}", a) for n in range(10) for a in own), key=lambda e: e[1].time_s)
    log = Log(entries, CATALOGUE, {}, [])

    def labels(steps):
        shown = impressions_of(log, steps, 0)
        rows = {
            key[1:]: shown.labels[at].tolist()
            for key, at in shown.numbers.items()
            if key[0] == "u1"
        }
        return shown, [(id, rows[id, time_s]) for id, time_s in rows]

    shown, found = labels(STEPS)
    # The hostel's click came after 8 days, and the palace's outcome is not in yet.
    assert shown.funnel.steps == ("click", "deciding", "buy")
    assert found == [
        ("inn", [0, 0, 0]),
        ("inn", [1, 1, 0]),
        ("dive", [1, 0, 1]),
        ("hostel", [0, 0, 0]),
    ]
    assert "20 actions follow no impression" in shown.notes[-1]
    assert labels(_steps(["micro=cart"]))[0].funnel.steps == ("click", "micro", "buy")
