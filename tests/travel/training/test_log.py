import pytest

from shunlu.errors import InvalidInput
from shunlu.geo import Place
from shunlu.tables import ReadOptions
from shunlu.travel.actions import ActionKind
from shunlu.travel.catalogue import Item
from shunlu.travel.training.log import read_log
from shunlu.travel.training.log_summary import describe_log, missing_signals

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
    log = read(tmp_path, DIRTY, items, **{"4": ActionKind.WISH})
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
    said = "\n".join(describe_log(log))
    for part in (
        "1 REPEATED_ITEM",
        "1 BAD_PLACE",
        "log.csv, row 9: action: 'teleport'",
        "1 MISSING_ID",
    ):
        assert part in said
    assert missing_signals(log)[:3] == ["impressions", "micro actions", "users' places"]


def test_views_with_no_clicks_are_page_views_unless_the_user_says_otherwise(tmp_path):
    text = "user_id,item_id,time,action\nu,a,2024-01-01,view\nu,a,2024-01-02,buy\n"
    assert read(tmp_path, text).kinds() == {ActionKind.CLICK, ActionKind.BUY}
    assert read(tmp_path, text, view=ActionKind.VIEW).kinds() == {ActionKind.VIEW, ActionKind.BUY}
    assert read(tmp_path, text.replace("view", "impression")).kinds() == {
        ActionKind.VIEW,
        ActionKind.BUY,
    }


def test_a_log_with_nothing_to_learn_from_is_refused(tmp_path):
    with pytest.raises(InvalidInput, match=r"no click, visit or purchase of an item of items\.csv"):
        read(tmp_path, DIRTY, "item_id\nother\n")


def test_only_a_pipe_separates_traits(tmp_path):
    log = read(tmp_path, 'user,item,time,traits\n7,a,2024-01-03 10:00,"kids,pets|gold"\n')
    assert [action.traits for _, action in log.entries] == [("kids,pets", "gold")]
