import pytest

from shunlu.errors import InvalidInput
from shunlu.eta.files import read_deliveries, read_duty
from shunlu.eta.orders import Courier
from shunlu.geo import Place
from shunlu.tables import ReadOptions


def test_a_place_is_whole_or_absent(tmp_path):
    (tmp_path / "d.csv").write_text(
        "courier,time,lat,lng,on_duty\na,1772424000,30,120,\nb,1772424000,0,0,no\n"
        "c,1772424000,30,,\n"
    )
    notes = []
    events = read_duty(tmp_path / "d.csv", ReadOptions("UTC", notify=notes.append))
    found = [(event.kind, event.place) for event in events]
    assert found == [("on_duty", Place(30, 120)), ("off_duty", None)]
    assert "row 4: courier_lng" in " ".join(notes)


def test_couriers_join_by_order_id_and_unused_columns_are_named(tmp_path):
    deliveries, couriers, notes = tmp_path / "d.csv", tmp_path / "c.csv", []
    deliveries.write_text(
        "order_id,merchant_id,placed_at,pickup_lat,pickup_lng,tip\n"
        "a,m,2026-03-02 12:00,30.25,120.15,1\n"
    )
    couriers.write_text("order_id,distance_m,vehicle\na,300,bike\nb,400,bike\n")
    reading = ReadOptions("", notify=notes.append)
    (found,), zone = read_deliveries(deliveries, reading, couriers)
    assert (found.order.couriers, zone) == ((Courier(300),), "Asia/Shanghai")
    assert found.order.placed_s == 1_772_424_000  # 04:00 UTC.
    assert [note.split(": ")[1] for note in notes] == ["vehicle.", "tip."]
    couriers.write_text("order_id,distance_m\nb,400\n")
    with pytest.raises(InvalidInput, match="no order_id"):
        read_deliveries(deliveries, reading, couriers)
