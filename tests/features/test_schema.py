import msgspec
import numpy as np

from shunlu.features.schema import Schema, fit_schema


def test_a_stored_schema_gives_new_rows_the_codes_of_training():
    fitted = fit_schema({"zone": ["Urban", "rural", "urban"], "age": ["1", "2.5", "NA"]})
    schema = msgspec.convert(msgspec.to_builtins(fitted), Schema)
    values, notes = schema.encode({"age": ["3", "old", ""], "zone": ["URBAN", "moon", "Rural"]})
    # In the order of the alphabet, rural is 0 and urban is 1.
    np.testing.assert_array_equal(values, [[1, 3], [np.nan, np.nan], [0, np.nan]])
    assert schema.categorical == [0]
    assert ["'moon'" in notes[0], "'old'" in notes[1]] == [True, True]


def test_a_whole_number_is_one_category_with_or_without_a_decimal_point():
    schema = fit_schema({"zone": ["3.0", "7", "7.0", "-2.0", "7.5"]}, {"zone"})
    assert schema.codes == {"zone": {"-2.0": 0, "3.0": 1, "7": 2, "7.5": 3}}
    values, _ = schema.encode({"zone": ["3", "7.0", "-2", "7.5", "8"]})
    np.testing.assert_array_equal(values.ravel(), [1, 2, 0, 3, np.nan])


def test_a_known_category_that_is_spelt_like_a_blank_is_no_blank():
    values, notes = Schema(("coupon",), {"coupon": {"none": 0}}).encode({"coupon": ["None", "NA"]})
    np.testing.assert_array_equal(values.ravel(), [0, np.nan])
    assert not notes


def test_true_and_false_are_numbers_where_the_model_learnt_a_number():
    values, notes = Schema(("is_new",), {}).encode({"is_new": ["True", "false", "1"]})
    np.testing.assert_array_equal(values.ravel(), [1, 0, 1])
    assert not notes
