import msgspec
import numpy as np
import pytest

from benchmarks.tables import input_checks as benchmark
from shunlu.errors import InvalidInput
from shunlu.models.distribution import Distribution
from shunlu.models.input_checks import check_inputs, differences, is_expected, plausible_range
from tests.real_data import FOLDER, real_data

CATEGORICAL = ("tier", "merchant")
NUMERIC = ("price", "spend", "refunds", "days", "age", "rain", "is_new", "lat")


def users(count, seed):
    random = np.random.default_rng(seed)
    return {
        "price": random.lognormal(3, 0.5, count),
        "spend": random.lognormal(4, 2.5, count),
        "refunds": random.exponential(8, count) * (random.random(count) < 0.03),
        "days": random.geometric(0.05, count).astype(float),
        "age": random.integers(18, 70, count).astype(float),
        "rain": np.where(random.random(count) < 0.7, np.nan, random.exponential(2, count)),
        "is_new": (random.random(count) < 0.3).astype(float),
        "lat": random.normal(-1.28, 0.03, count),
        "tier": random.choice(3, count, p=[0.7, 0.2, 0.1]).astype(float),
        "merchant": random.integers(0, 900, count).astype(float),
    }


TRAINED = {
    name: Distribution.of(values, is_categorical=name in CATEGORICAL)
    for name, values in users(20_000, 0).items()
}
LATER = users(3000, 1)


def found_with(**changed):
    return differences(TRAINED, LATER | changed)


@pytest.mark.parametrize("size", [1, 5, 50, 3000])
def test_sound_files_of_any_size_pass(size):
    for start in range(0, min(3000, 60 * size), size):
        assert differences(TRAINED, {n: v[start : start + size] for n, v in LATER.items()}) == {}


@pytest.mark.parametrize("name", ["spend", "days", "price", "refunds"])
def test_the_top_and_bottom_tenths_are_segments(name):
    low, high = np.quantile(LATER[name], [0.1, 0.9])
    for rows in LATER[name] <= low, LATER[name] >= high:
        assert differences(TRAINED, {n: v[rows] for n, v in LATER.items()}) == {}


@pytest.mark.parametrize("name", list(LATER))
def test_a_blanked_column_is_named(name):
    found = found_with(**{name: LATER[name] * np.nan})
    assert list(found) == [name]
    assert "100% of the rows" in found[name]


@pytest.mark.parametrize("factor", [100, 0.01])
@pytest.mark.parametrize("name", NUMERIC)
def test_a_scaled_column_is_named(name, factor):
    assert list(found_with(**{name: LATER[name] * factor})) == [name]


def test_the_message_has_both_typical_values():
    trained = {"fare": Distribution.of(np.arange(1.0, 100))}
    assert differences(trained, {"fare": np.arange(1.0, 100) * 100}) == {
        "fare": "fare is about 100 times what it was in training: a typical value is 5,000, and "
        "was 50. Is it in another unit?"
    }


@pytest.mark.parametrize(("one", "other"), [("price", "age"), ("days", "age"), ("spend", "price")])
def test_a_swap_names_both_columns(one, other):
    found = found_with(**{one: LATER[other], other: LATER[one]})
    assert found.keys() == {one, other}
    assert f"{one} looks swapped with {other}" in found[one]


def test_flags_that_trade_their_rates_in_a_segment_are_not_a_swap():
    random = np.random.default_rng(0)

    def flag(share):
        return (random.random(5000) < share).astype(float)

    trained = {"a": Distribution.of(flag(0.2)), "b": Distribution.of(flag(0.8))}
    assert differences(trained, {"a": flag(0.95), "b": flag(0.1)}) == {}
    assert differences(trained, {"a": flag(0.8), "b": flag(0.2)}).keys() == {"a", "b"}


def test_ids_turn_over_but_a_few_categories_do_not():
    is_new = np.arange(3000) % 5 > 0
    assert found_with(merchant=np.where(is_new, np.nan, LATER["merchant"])) == {}
    found = found_with(tier=np.where(is_new, np.nan, LATER["tier"]))
    assert found["tier"].startswith("tier is blank or new to the model in 80% of the rows.")


def test_one_row_may_have_a_new_category_but_not_lack_a_number_that_was_never_blank():
    blank = np.array([np.nan])
    assert list(differences(TRAINED, {"tier": blank, "rain": blank, "age": blank})) == ["age"]


def test_a_feature_may_grow_with_time_but_not_move_to_another_city():
    weeks = {"week": Distribution.of(np.arange(1000.0, 1050))}
    assert differences(weeks, {"week": np.arange(1100.0, 1150)}) == {}
    assert "far out of range in 3,000 of 3,000" in found_with(lat=LATER["lat"] - 3)["lat"]


def test_fractions_where_training_had_whole_numbers():
    assert "only whole numbers" in found_with(age=LATER["age"] + 0.5)["age"]


def test_a_model_that_knows_only_ranges():
    trained = {"price": Distribution(low=2, high=150), "unknown": Distribution()}
    price = LATER["price"]
    assert differences(trained, {"price": price, "unknown": price * 1e9}) == {}
    assert differences(trained, {"price": np.where(price > 15, np.nan, price)}) == {}
    assert "from 2 to 150" in differences(trained, {"price": price * 100})["price"]
    assert "blank" in differences(trained, {"price": price * np.nan})["price"]


def test_a_model_that_knows_only_blank_shares_has_no_swaps_and_may_have_ids():
    def known(share, **more):
        return Distribution(blank_share=share, shares=(1.0,), **more)

    trained = {"a": known(0.3), "b": known(0.7), "id": known(0.1, is_categorical=True)}
    tenth = np.arange(1000.0) % 10
    columns = {n: np.where(tenth < k, np.nan, tenth) for n, k in {"a": 7, "b": 3, "id": 8}.items()}
    assert differences(trained, columns) == {}


def test_extreme_values_and_empty_columns_raise_nothing():
    assert "price" in found_with(price=np.full(3000, np.inf), days=np.full(3000, -1e300))
    assert differences(TRAINED, {"price": np.array([])}) == {}
    never = {"x": Distribution.of(np.full(9, np.nan)), "y": Distribution.of(np.zeros(9))}
    assert differences(never, {"x": np.full(999, np.nan), "y": np.zeros(999)}) == {}


def test_a_lone_value_in_another_unit_is_implausible_despite_an_outlier_in_training():
    low, high = plausible_range(Distribution.of(np.append(users(20_000, 0)["price"], 1e9)))
    price = LATER["price"]
    assert ((low < price) & (price < high)).all()
    assert (price * 100 > high).mean() > 0.99
    assert (price / 100 < low).mean() > 0.99
    assert (is_expected(TRAINED["price"]), is_expected(TRAINED["rain"])) == (True, False)


def test_a_distribution_is_small_and_bins_float32_as_it_does_float64():
    stored = msgspec.json.encode(TRAINED["spend"])
    assert len(stored) < 600
    assert msgspec.json.decode(stored, type=Distribution) == TRAINED["spend"]
    tenths = np.arange(10) / 10
    binned = Distribution.of(tenths.astype(np.float32))
    assert binned.counts(tenths).tolist() == [1] * 10 + [0, 0]


def test_skip_checks_turns_the_stop_into_notes():
    with pytest.raises(InvalidInput, match=r"(?s)users.csv differs.*x is blank.*--skip-checks"):
        check_inputs({"x": "x is blank."}, "users.csv", skip_checks=False)
    assert check_inputs({"x": "x is blank."}, "users.csv", skip_checks=True) == ["x is blank."]


def test_on_sendy_the_later_period_passes_and_mistakes_stop():
    real_data("sendy/train.csv.gz")
    found = benchmark.measure(benchmark.sendy(FOLDER), range_only=False, say=print)
    assert found["later period"] == "0/1"
    for kind in ("blanked", "× 100", "÷ 100", "swapped"):
        stopped, tried = found[kind].split("/")
        assert stopped == tried
