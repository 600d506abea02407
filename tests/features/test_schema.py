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
