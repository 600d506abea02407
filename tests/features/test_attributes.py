import math

import numpy as np
import pytest

from shunlu.errors import InvalidInput
from shunlu.features.attributes import (
    MAX_ATTRIBUTE_BYTES,
    MAX_ATTRIBUTES,
    AttributeReader,
    checked_attributes,
    number_of,
    read_attributes,
)
from shunlu.features.schema import Schema
from shunlu.tables import Column, read_table

SCHEMA = Schema(
    ("detour_s", "order.star_rating", "order.tier", "trip.tier"),
    {"order.tier": {"gold": 0, "7": 1}, "trip.tier": {"van": 0}},
)


def test_attributes_at_the_limits_are_kept_in_the_order_of_their_keys():
    given = {f"k{i:03}": "x" * MAX_ATTRIBUTE_BYTES for i in reversed(range(MAX_ATTRIBUTES))}
    assert list(checked_attributes(given, "attributes").items()) == sorted(given.items())


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({f"k{i}": "" for i in range(MAX_ATTRIBUTES + 1)}, "entries; the limit"),
        ({"k" * (MAX_ATTRIBUTE_BYTES + 1): ""}, "bytes in one key"),
        # Each of these characters takes three bytes.
        ({"city": "杭" * (MAX_ATTRIBUTE_BYTES // 3 + 1)}, r"attributes\[city\]"),
        ({" _": "1"}, "no letter or digit"),
        ({"Star Rating": "1", "star_rating": "2"}, "are the same key"),
    ],
)
def test_bad_attributes_are_refused(given, said):
    with pytest.raises(InvalidInput, match=said):
        checked_attributes(given, "attributes")


@pytest.mark.parametrize(
    ("text", "number"),
    [
        (" 4.5 ", 4.5),
        ("1,234.5", 1234.5),
        ("TRUE", 1),
        ("false", 0),
        ("", math.nan),
        ("NULL", math.nan),
        ("-1e300", float(np.finfo(np.float32).min)),
        ("1,234", None),
        ("inf", None),
        ("high", None),
    ],
)
def test_text_as_a_number(text, number):
    np.testing.assert_equal(number_of(text), number)


def test_a_reader_takes_the_features_of_its_prefix_however_keys_are_spelt():
    reader = AttributeReader(SCHEMA, "order.")
    assert reader.names == ("order.star_rating", "order.tier")
    assert (reader.feature_of("TIER"), reader.feature_of("detour_s")) == ("order.tier", None)
    assert reader.values({"Tier": " GOLD", "starRating": "4.5", "other": "x"}, "a") == [4.5, 0]
    # A category that looks like a number is still a category, and the trip's are not the order's.
    np.testing.assert_equal(reader.values({"tier": "7"}, "a"), [math.nan, 1])
    np.testing.assert_equal(reader.values({"tier": "van"}, "a"), [math.nan, math.nan])


def test_text_where_the_model_learnt_a_number_is_named():
    with pytest.raises(InvalidInput, match="'high' is not a number") as refused:
        AttributeReader(SCHEMA, "order.").values({"Star Rating": "high"}, "order.attributes")
    assert refused.value.field == "order.attributes[Star Rating]"


def test_a_tables_decimal_commas_become_points_and_its_blanks_are_left_out(tmp_path):
    (tmp_path / "t.csv").write_text("id;stars;note\n1;4,5;\n2;1,250;a, b\n3;;\n")
    columns = [Column(name, "text", False) for name in ("stars", "note")]
    table = read_table(tmp_path / "t.csv", columns, timezone="UTC")
    of_row = read_attributes(table, {"stars": "rating", "note": "note"})
    assert [*map(of_row, range(3))] == [{"rating": "4.5"}, {"note": "a, b", "rating": "1.25"}, {}]
