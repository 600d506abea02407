import gzip
import json
import pickle

import lightgbm
import numpy as np
import pytest

from shunlu.errors import InvalidInput
from shunlu.learning.importing import boosted, read_model, sample_rows
from shunlu.learning.importing.source import MAX_BYTES
from tests.learning.importing.users_models import read_with_table, riders

TABLE, AMOUNT = riders(400)


def saved(folder, table):
    booster = lightgbm.train({"verbose": -1}, lightgbm.Dataset(table, AMOUNT), 15)
    return booster.save_model(folder / "model.bin"), folder / "model.bin"


class LeavesAMark:
    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return open, (str(self.file), "w")


@pytest.mark.parametrize("protocol", [2, 5])
def test_a_pickle_is_never_loaded(tmp_path, protocol):
    (tmp_path / "model.txt").write_bytes(pickle.dumps(LeavesAMark(tmp_path / "mark"), protocol))
    with pytest.raises(InvalidInput, match=r"is a pickle.*save_model"):
        read_model(tmp_path / "model.txt")
    assert not (tmp_path / "mark").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"rating,spend\n4,5\n", "is not a model of LightGBM, XGBoost or ONNX"),
        (gzip.compress(b"tree\n", mtime=0), "is compressed"),
        (b'{"a": 1}', "is JSON, but not a model"),
        (b'{"learner": 1}', "is damaged"),
        (b'{"a":' * 100_000, "is damaged"),
        (b'[{"nodeid": 0}]', "XGBoost's dump_model"),
        (b"\x08\x08\x12\xff\xff", "is damaged"),
        (b"\x08\x08\x12\x01a", "is damaged"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_model_says_what_it_is(tmp_path, content, message):
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(InvalidInput, match=message):
        read_model(tmp_path / "model")


def test_lightgbm_s_dump_is_told_from_its_model(tmp_path):
    booster, file = saved(tmp_path, TABLE)
    file.write_text(json.dumps(booster.dump_model()))
    with pytest.raises(InvalidInput, match="LightGBM's dump_model"):
        read_model(file)


def test_a_folder_a_missing_file_and_a_huge_one_are_refused(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    for name, message in {"": "is not a file", "no": "does not exist", "huge": "limit"}.items():
        with pytest.raises(InvalidInput, match=message):
            read_model(tmp_path / name)


def test_features_name_a_model_that_has_no_names(tmp_path):
    _, file = saved(tmp_path, TABLE[["rating", "spend"]].to_numpy())
    assert read_model(file, ["a", "b"]).schema.names == ("a", "b")
    refusals = {(): "does not name its 2", ("a",): "lists 1", ("a_b", "A B"): "the same name"}
    for features, message in refusals.items():
        with pytest.raises(InvalidInput, match=message):
            read_model(file, features)


def test_the_model_s_own_names_in_another_order_are_refused(tmp_path):
    _, file = saved(tmp_path, TABLE[["rating", "spend"]])
    with pytest.raises(InvalidInput, match=r"has spend in place 1, and .* in place 2"):
        read_model(file, ["spend", "rating"])


def test_a_conversion_that_differs_from_the_original_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(boosted, "_recoded", lambda split, categories: split)
    with pytest.raises(InvalidInput, match="where the original from LightGBM scores"):
        read_model(saved(tmp_path, TABLE)[1])


def test_the_training_table_gives_true_distributions_and_rows(tmp_path):
    model = read_with_table(saved(tmp_path, TABLE)[1], TABLE)
    assert model.inputs["spend"].blank_share == pytest.approx(TABLE.spend.isna().mean())
    pairs = set(zip(TABLE.rating.astype("float32"), TABLE.trips, strict=True))
    assert set(map(tuple, sample_rows(model, 1000)[:, [0, 4]])) == pairs


def test_a_table_of_other_values_is_refused(tmp_path):
    with pytest.raises(InvalidInput, match="has tier such as 'x', and the model takes one of gold"):
        read_with_table(saved(tmp_path, TABLE)[1], TABLE.assign(tier="x"))


def test_a_table_that_float32_cannot_hold_is_refused(tmp_path):
    table = TABLE.assign(rating=1_700_000_000 + np.round(TABLE.rating * 10))
    with pytest.raises(InvalidInput, match="rows of the table score differently in LightGBM"):
        read_with_table(saved(tmp_path, table)[1], table)
