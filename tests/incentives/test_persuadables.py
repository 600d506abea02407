import numpy as np

from shunlu.features.schema import Schema
from shunlu.incentives.persuadables import difference_rows

SCHEMA = Schema(("age", "city", "is_new", "noise"), {"city": {"lima": 0, "oslo": 1}})


def test_a_group_is_described_by_where_it_differs_most():
    ages = [20, 21, 22, 23, 24, 60, 61, 62, 63, 6400]
    cities = [1, 1, 1, 1, np.nan, 0, 0, 0, 0, 1]
    is_new = [1, 1, 0, 0, 0, 1, 0, 0, 0, 0]
    features = np.float32([ages, cities, is_new, [1, 2, 3, 4, 5] * 2]).T
    assert difference_rows(SCHEMA, features, np.arange(10) < 5) == [
        ["age, the middle half", "21 to 23", "61 to 63"],
        ["city is oslo", "80%", "20%"],
        ["is_new is 1", "40%", "20%"],
    ]
    assert difference_rows(SCHEMA, features, np.ones(10, bool)) == []
