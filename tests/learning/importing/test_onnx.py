"""ONNX as skl2onnx and onnxmltools write it, and estimators that are exported here."""

import lightgbm
import numpy as np
import onnx
import onnxmltools
import pytest
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
    TargetEncoder,
)
from sklearn.svm import SVC

from shunlu.errors import InvalidInput
from shunlu.learning.graph import OPSETS
from shunlu.learning.importing import read_model
from shunlu.learning.importing.fitted import read_fitted
from shunlu.learning.importing.source import ModelSource
from tests.learning.importing.users_models import assert_close, read_with_table, riders, served

pytestmark = pytest.mark.filterwarnings("ignore")

PLAIN_TYPES = {"tier": object, "zone": "int64"}
TABLE, AMOUNT = riders(600)
TABLE, LATER = TABLE.astype(PLAIN_TYPES), riders(300, seed=1)[0].astype(PLAIN_TYPES)
IS_HIGH = (np.median(AMOUNT) < AMOUNT).astype(int)
NUMBERS = ["rating", "spend", "trips"]


def one_hot(**options):
    return OneHotEncoder(sparse_output=False, **options)


def pipeline(last, encoder=None, scaler=None):
    numbers = make_pipeline(SimpleImputer(strategy="median"), scaler or StandardScaler())
    columns = [(numbers, NUMBERS), (encoder or one_hot(), ["tier"]), (one_hot(), ["zone"])]
    return make_pipeline(make_column_transformer(*columns), last)


def scores_of(estimator, table):
    if hasattr(estimator, "decision_function") and not hasattr(estimator, "predict_proba"):
        return estimator.decision_function(table)
    has_classes = hasattr(estimator, "classes_")
    return estimator.predict_proba(table)[:, 1] if has_classes else estimator.predict(table)


def saved(folder, graph):
    onnx.save(graph, folder / "model.onnx")
    return folder / "model.onnx"


def fitted(estimator, features=()):
    return read_fitted(estimator, ModelSource("the model", features=features))


@pytest.mark.parametrize(
    ("estimator", "label", "dtype", "opset", "link"),
    [
        (pipeline(LogisticRegression()), IS_HIGH, "float32", None, "logit"),
        (pipeline(LogisticRegression()), np.array(["no", "yes"])[IS_HIGH], "float32", 11, "logit"),
        (pipeline(Ridge(), one_hot(drop="first")), AMOUNT, "float64", None, "identity"),
        (pipeline(PoissonRegressor()), AMOUNT, "float32", None, "log"),
        (pipeline(MLPClassifier((8,), max_iter=9)), IS_HIGH, "float32", None, "logit"),
        (pipeline(RandomForestClassifier(5, random_state=0)), IS_HIGH, "float64", None, "logit"),
        (pipeline(RandomForestRegressor(5, random_state=0)), AMOUNT, "float64", None, "identity"),
    ],
)
def test_a_pipeline_with_an_input_for_each_column(tmp_path, estimator, label, dtype, opset, link):
    table, later = (each.astype(dict.fromkeys(NUMBERS, dtype)) for each in (TABLE, LATER))
    graph = to_onnx(estimator.fit(table, label), table[:1], target_opset=opset)
    model = read_model(saved(tmp_path, graph))
    assert (model.schema.names, model.link) == (tuple(TABLE), link)
    assert list(model.schema.codes["tier"]) == ["gold", "new", "silver"]
    assert list(model.graph.opset_import) == OPSETS
    assert_close(served(model, LATER), scores_of(estimator, later))


@pytest.mark.parametrize(
    "encoder",
    [
        OrdinalEncoder(),
        TargetEncoder(),
        make_pipeline(SimpleImputer(missing_values="", strategy="most_frequent"), one_hot()),
    ],
)
def test_other_encoders_and_large_categories(tmp_path, encoder):
    table, later = (
        each.fillna({"tier": ""})
        .astype(dict.fromkeys(NUMBERS, "float32"))
        .assign(zone=each.zone * 10**6 - 5 * 10**6)
        for each in (TABLE, LATER)
    )
    estimator = pipeline(Ridge(), encoder).fit(table, AMOUNT)
    model = read_model(saved(tmp_path, to_onnx(estimator, table[:1])))
    assert_close(served(model, later), estimator.predict(later))


def test_scalers_tell_the_ranges(tmp_path):
    table = TABLE.astype(dict.fromkeys(NUMBERS, "float32"))
    graph = to_onnx(pipeline(Ridge(), scaler=MinMaxScaler()).fit(table, AMOUNT), table[:1])
    spend = read_model(saved(tmp_path, graph)).inputs["spend"]
    assert (spend.low, spend.high) == pytest.approx((table.spend.min(), table.spend.max()), 1e-3)
    graph = to_onnx(pipeline(Ridge()).fit(table, AMOUNT), table[:1])
    ratings = read_model(saved(tmp_path, graph)).typical_values["rating"]
    expected = table.rating.mean(), table.rating.std()
    assert (ratings.mean(), ratings.std()) == pytest.approx(expected, 0.01)


def test_a_column_that_the_pipeline_drops_is_no_feature(tmp_path):
    table = TABLE.astype(dict.fromkeys(NUMBERS, "float32")).assign(user="someone")
    graph = to_onnx(pipeline(Ridge()).fit(table, AMOUNT), table[:1])
    assert read_model(saved(tmp_path, graph)).schema.names == tuple(TABLE)


@pytest.mark.parametrize(
    ("estimator", "label", "convert"),
    [
        (lightgbm.LGBMClassifier(n_estimators=9, verbose=-1), IS_HIGH, "convert_lightgbm"),
        (lightgbm.LGBMRegressor(n_estimators=9, verbose=-1), AMOUNT, "convert_lightgbm"),
        (xgboost.XGBClassifier(n_estimators=9), IS_HIGH, "convert_xgboost"),
        (xgboost.XGBRegressor(n_estimators=9), AMOUNT, "convert_xgboost"),
        (HistGradientBoostingClassifier(max_iter=9), IS_HIGH, None),
    ],
)
def test_boosted_trees_keep_their_blanks(tmp_path, estimator, label, convert):
    names = [*NUMBERS, "zone"]
    table, later = (each[names].astype("float32") for each in (TABLE, LATER))
    options = {"categorical_feature": [3]} if convert == "convert_lightgbm" else {}
    estimator.fit(table.to_numpy(), label, **options)
    if convert:
        inputs = [("input", FloatTensorType([None, 4]))]
        graph = getattr(onnxmltools, convert)(estimator, initial_types=inputs)
    else:
        graph = to_onnx(estimator, table.to_numpy()[:1])
    model = read_model(saved(tmp_path, graph), names)
    assert_close(served(model, later), scores_of(estimator, later.to_numpy()))
    assert 3 < np.median(model.typical_values["rating"]) < 4
    assert not any("blank" in note for note in model.notes)


def test_a_model_that_takes_no_blank_reads_one_as_the_median(tmp_path):
    table = TABLE[NUMBERS].dropna().astype("float32")
    estimator = Ridge().fit(table.to_numpy(), AMOUNT[table.index])
    file = saved(tmp_path, to_onnx(estimator, table.to_numpy()[:1], target_opset=9))
    model = read_with_table(file, table, NUMBERS)
    assert "The model cannot take a blank" in model.notes[0]
    filled = LATER[NUMBERS].fillna(table.spend.median()).to_numpy()
    np.testing.assert_allclose(served(model, LATER[NUMBERS]), estimator.predict(filled), atol=0.01)


def test_a_forest_s_blanks_are_lost_in_its_file_and_kept_from_the_estimator(tmp_path):
    table, later = TABLE[NUMBERS], LATER[NUMBERS]
    forest = RandomForestClassifier(5, random_state=0).fit(table, IS_HIGH)
    file = saved(tmp_path, to_onnx(forest, table.to_numpy("float32")[:1]))
    assert "does not say where its trees send a blank" in read_model(file, NUMBERS).notes[0]
    assert_close(served(fitted(forest), later), scores_of(forest, later))


@pytest.mark.parametrize(
    "estimator",
    [
        pipeline(
            LogisticRegression(), make_pipeline(SimpleImputer(strategy="constant"), one_hot())
        ),
        pipeline(RandomForestClassifier(5, random_state=0)),
        pipeline(GradientBoostingClassifier(n_estimators=9), one_hot(handle_unknown="ignore")),
        pipeline(xgboost.XGBClassifier(n_estimators=9)),
        pipeline(lightgbm.LGBMRegressor(n_estimators=9, verbose=-1)),
        pipeline(SVC()),
        make_pipeline(
            make_column_transformer((one_hot(), ["tier"]), remainder="passthrough"),
            RandomForestClassifier(5, random_state=0),
        ),
        GridSearchCV(pipeline(LogisticRegression()), {"logisticregression__C": [1, 2]}, cv=2),
        lightgbm.LGBMClassifier(n_estimators=9, verbose=-1),
        xgboost.XGBClassifier(n_estimators=9, enable_categorical=True),
    ],
)
def test_a_fitted_estimator_is_taken_as_it_is(estimator):
    table, later = (each.rename(columns={"tier": "member tier"}) for each in (TABLE, LATER))
    if "Classifier" in type(estimator).__name__:
        table, later = (each.astype({"member tier": "category"}) for each in (table, later))
    else:
        table, later = TABLE, LATER
    model = fitted(estimator.fit(table, IS_HIGH))
    assert_close(served(model, later), scores_of(estimator, later))
    assert not any("differently" in note for note in model.notes)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("scaler", [StandardScaler, MinMaxScaler])
def test_a_fitted_forest_behind_a_scaler_breaks_ties_as_it_does_itself(scaler, dtype):
    table, later = (each.astype(dict.fromkeys(NUMBERS, dtype)) for each in (TABLE, LATER))
    forest = pipeline(RandomForestRegressor(10, random_state=0), scaler=scaler()).fit(table, AMOUNT)
    assert_close(served(fitted(forest), later), forest.predict(later))


@pytest.mark.parametrize(
    ("estimator", "label", "message"),
    [
        (LogisticRegression(), TABLE.trips % 3, "gives 3 scores"),
        (Ridge(), np.column_stack([AMOUNT, AMOUNT]), "gives 2 scores"),
        (make_pipeline(FunctionTransformer(np.sqrt), Ridge()), AMOUNT, "cannot be exported"),
        (xgboost.XGBRegressor(n_estimators=1, missing=0), AMOUNT, "reads 0 as missing"),
        (Ridge(), None, "is not fitted"),
        (lightgbm.LGBMRegressor(), None, "is not fitted"),
        ({"weights": [1]}, None, "is a dict, and not a path or a model"),
    ],
)
def test_estimators_that_cannot_be_served_say_why(estimator, label, message):
    if label is not None:
        estimator.fit(TABLE[["rating", "trips"]], label)
    with pytest.raises(InvalidInput, match=message):
        fitted(estimator)
