"""Models from each library, imported with one command, against the library's own predictions."""

from types import SimpleNamespace

import lightgbm
import numpy as np
import onnx
import pandas as pd
import pytest
import xgboost
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import PoissonRegressor, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from shunlu.api import import_model, plan_coupons, predict_eta, score_uplift
from shunlu.errors import InvalidInput
from shunlu.v1 import eta_pb2
from shunlu.v1.eta_pb2_grpc import EtaServiceStub
from tests.cli.run import shunlu
from tests.eta.own_columns import frame, totals_s
from tests.high_street import TOWN
from tests.learning.importing.users_models import assert_close, riders, texts
from tests.rpc import backend as rpc

pytestmark = pytest.mark.filterwarnings("ignore")

TABLE, AMOUNT = riders(800)
LATER = riders(30, seed=1)[0]
TREATED = np.random.default_rng(1).integers(2, size=len(TABLE))
ORDERED = (AMOUNT + 2 * TREATED * (TABLE.tier == "new") > 7).astype(int)
NAMES = ["order.rating", "order.tier", "order.spend", "request.zone", "trip.trips"]


def with_lightgbm(table, label, folder):
    model = lightgbm.LGBMRegressor(n_estimators=20, verbose=-1, n_jobs=1).fit(table, label)
    model.booster_.save_model(folder / "model")
    return model.predict


def with_xgboost(table, label, folder):
    model = xgboost.XGBRegressor(n_estimators=20, enable_categorical=True, n_jobs=1)
    model.fit(table, label).save_model(folder / "model")
    return model.predict


def with_scikit_learn(table, label, folder):
    def plain(rows):
        return rows.astype(dict.fromkeys(rows, object) | {"zone": "int64"}).astype(numbers)

    numbers = {name: "float32" for name in table if name not in ("tier", "zone")}
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), list(numbers)),
        (OneHotEncoder(sparse_output=False), ["tier"]),
        (OneHotEncoder(sparse_output=False), ["zone"]),
    )
    model = make_pipeline(columns, Ridge())
    onnx.save(to_onnx(model.fit(plain(table), label), plain(table)[:1]), folder / "model")
    return lambda rows: model.predict(plain(rows))


def with_pytorch(table, label, folder):
    """The network embeds the zone, masks its blanks, and is given the tier by its code."""
    torch = pytest.importorskip("torch")

    class Network(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.zones = torch.nn.Embedding(301, 2)
            self.last = torch.nn.Linear(2 * table.shape[1] + 2, 1)

        def forward(self, x):
            parts = [x.nan_to_num() / 10, x.isnan().float(), self.zones(x[:, 3].long())]
            return self.last(torch.cat(parts, 1)).abs() * float(np.mean(label))

    def rows_of(rows):
        return torch.tensor(coded(rows).to_numpy("float32"))

    torch.manual_seed(0)
    network = Network().eval()
    torch.onnx.export(network, (rows_of(table)[:1],), folder / "model", dynamo=False)
    return lambda rows: network(rows_of(rows)).detach().numpy().ravel()


def coded(table):
    return table.assign(tier=table.tier.cat.codes.replace(-1, np.nan))


def imported(folder, *flags):
    ran = shunlu("models", "import", folder / "model", *flags)
    assert not ran.error
    return ran.out


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    models, state = tmp_path_factory.mktemp("models"), tmp_path_factory.mktemp("state")
    settings = models / "shunlu.toml"
    settings.write_text("drain_s = 0\n[matching.one_off]\nalike_keep = 1")
    flags = "--roads", TOWN.folder, "--models", models, "--state", state, "--config", settings
    with rpc.serving(*flags) as backend:
        backend.models = models
        yield backend


@pytest.fixture(params=[with_lightgbm, with_xgboost, with_scikit_learn, with_pytorch])
def library(request):
    later = coded(LATER) if request.param is with_pytorch else LATER
    return SimpleNamespace(train=request.param, later=later, cells=texts(later))


def serve(server, folder, name, *flags):
    imported(folder, "--name", name, "--models", server.models, *flags)
    assert not shunlu("models", "promote", name, "--address", server.server.address).error


def test_a_server_ranks_with_the_library_s_own_scores(server, library, tmp_path):
    predict = library.train(TABLE, AMOUNT, tmp_path)
    serve(server, tmp_path, "one_off", "--features", ",".join(NAMES))
    server.clear()
    own = {name: library.cells[name] for name in ("rating", "tier", "spend")}
    orders = [rpc.order(attributes={k: v[row] for k, v in own.items()}) for row in range(30)]
    assert {each.outcome for each in server.put(*orders)} == {rpc.APPLIED}
    reply = server.match(rpc.trip(attributes={"trips": "3"}), attributes={"zone": "40"}, limit=30)
    scores = {match.order_id: match.score for match in reply.matches}
    same = LATER.assign(trips=3)
    same.loc[:, "zone"] = 40
    expected = dict(zip((each.order_id for each in orders), predict(same), strict=True))
    assert len(scores) == 30
    assert_close(list(scores.values()), [expected[order_id] for order_id in scores])


def test_a_server_estimates_the_library_s_own_times(server, library, tmp_path):
    predict = library.train(TABLE, 300 * AMOUNT, tmp_path)
    serve(server, tmp_path, "eta", "--features", ",".join(TABLE))
    deliveries = [
        eta_pb2.Delivery(
            order_id=str(row),
            merchant_id="kitchen",
            pickup=rpc.place("b"),
            dropoff=rpc.place("d"),
            placed_at=rpc.at(-3 * 3600),
            attributes={name: cells[row] for name, cells in library.cells.items()},
        )
        for row in range(len(LATER))
    ]
    request = eta_pb2.PredictDeliveriesRequest(orders=deliveries)
    estimates = EtaServiceStub(server.channel).PredictDeliveries(request).estimates
    assert {each.message for each in estimates} == {""}
    assert_close([each.total_s for each in estimates], predict(LATER))


def regression(table, label):
    columns = make_column_transformer((StandardScaler(), list(table)))
    return make_pipeline(columns, PoissonRegressor()).fit(table.astype(float), label)


def test_an_order_that_overflows_a_model_is_rejected_alone(server):
    rows = frame(100)
    model = regression(rows[["items"]], totals_s(rows))
    rows.loc[1, "items"] = 10**6
    trained = import_model(model, name="eta", data=rows, models=server.models)
    assert "Set aside 1 deliveries that get no finite time." in trained.notes
    written = predict_eta(rows[:3], trained, explain=True).table
    assert written.total_s.isna().tolist() == [False, True, False]
    assert "gives no finite time" in written.error[1]
    assert not shunlu("models", "promote", "eta", "--address", server.server.address).error
    orders = [{"merchant_id": "a", "attributes": {"items": n}} for n in ("1e6", "3")]
    request = eta_pb2.PredictDeliveriesRequest(orders=orders)
    bad, good = EtaServiceStub(server.channel).PredictDeliveries(request).estimates
    assert bad.reason == "BAD_VALUE"
    assert_close(good.total_s, model.predict(pd.DataFrame({"items": [3]})))


@pytest.mark.parametrize(("columns", "hour"), [({}, 12), ({"decimal_hour": "hour"}, 12.5)])
def test_a_scaler_s_range_does_not_give_the_hour_fractions(columns, hour):
    hours = pd.DataFrame({"hour": np.arange(24)})
    model = regression(hours, 600 + 100 * hours.hour)
    trained = import_model(model, name="eta", columns=columns)
    asked = pd.DataFrame({"merchant_id": ["a"], "placed_at": "2026-03-02 12:30"})
    (expected_s,) = model.predict(pd.DataFrame({"hour": [hour]}))
    assert predict_eta(asked, trained).table.total_s[0] == pytest.approx(expected_s, abs=0.2)


def test_the_deliveries_name_the_categories_that_xgboost_cuts_off():
    rows = frame(300).replace({"Van": "货车", "bike": "电动车"}).astype({"vehicle": "category"})
    own = rows[["items", "vehicle"]]
    model = xgboost.XGBRegressor(n_estimators=10, enable_categorical=True, n_jobs=1)
    trained = import_model(model.fit(own, totals_s(rows)), name="eta", data=rows)
    found_s = predict_eta(rows, trained).table.total_s
    assert found_s.tolist() == pytest.approx(model.predict(own), abs=0.2)


def test_a_weekday_of_the_user_s_own_is_an_attribute():
    rows = frame(1100).assign(weekday=lambda it: it.placed_at.dt.weekday + 1)
    model = lightgbm.LGBMRegressor(n_estimators=9, verbose=-1)
    model.fit(rows[["weekday"]], 1500 + 100 * rows.weekday)
    trained = import_model(model, name="eta", data=rows, columns={"order.weekday": "weekday"})
    found_s = predict_eta(rows, trained).table.total_s
    assert found_s.tolist() == pytest.approx(model.predict(rows[["weekday"]]), abs=0.2)


def test_a_boolean_column_of_the_table_is_a_number():
    trained = uplift_model(
        classifier(treated=TREATED == 1), data=TABLE.assign(treated=TREATED == 1)
    )
    assert trained.artifact.manifest.parameters["arms"] == ("1",)


def test_uplift_is_the_library_s_score_with_the_treatment_less_that_without(library, tmp_path):
    predict = library.train(TABLE.assign(treated=TREATED), ORDERED, tmp_path)
    flags = "--name", "uplift", "--models", tmp_path, "--features", ",".join([*TABLE, "treated"])
    assert f"--model {tmp_path}/uplift/1" in imported(tmp_path, *flags)
    library.later.to_csv(users := tmp_path / "users.csv", index=False)
    flags = "--model", tmp_path / "uplift/1", "--out", tmp_path / "scores.csv"
    assert not shunlu("uplift", "score", users, *flags).error
    scores, untreated = pd.read_csv(tmp_path / "scores.csv"), predict(LATER.assign(treated=0))
    assert_close(scores.baseline_outcome, untreated)
    assert_close(scores.uplift_1, predict(LATER.assign(treated=1)) - untreated)


def classifier(**treatment):
    model = lightgbm.LGBMClassifier(n_estimators=30, verbose=-1, n_jobs=1)
    return model.fit(TABLE.assign(**treatment), ORDERED)


def uplift_model(model, **keywords):
    return import_model(model, name="uplift", quiet=True, **keywords)


def test_named_arms_keep_their_spelling_and_control_is_told_by_its_name():
    def arms(*names):
        return pd.Categorical(np.resize(names, len(LATER)), ["Big", "Control", "Small"])

    offers = np.where(TREATED, np.resize(["Big", "Small"], len(TABLE)), "Control")
    model = classifier(offer=pd.Categorical(offers))
    trained = uplift_model(model, treatment=["offer"], outcome="ordered")
    scores = score_uplift(LATER, trained, quiet=True).table
    control, big = (
        model.predict_proba(LATER.assign(offer=arms(a)))[:, 1] for a in ("Control", "Big")
    )
    assert list(scores)[-3:] == ["uplift_Big", "uplift_Small", "baseline_ordered"]
    assert_close(scores.uplift_Big, big - control)
    assert trained.importance.feature[0] == "tier"


def test_doses_come_from_the_flag_or_from_the_table():
    doses = TREATED * np.resize([5, 10], len(TABLE))
    model = classifier(yuan=doses)
    with pytest.raises(InvalidInput, match="does not tell which values yuan takes"):
        uplift_model(model, treatment="yuan")
    named = score_uplift(LATER, uplift_model(model, treatment="yuan", arms=["large=10"])).table
    found = uplift_model(model, treatment="yuan", data=TABLE.assign(yuan=doses))
    assert found.artifact.manifest.parameters["arms"] == ("5", "10")
    assert_close(score_uplift(LATER, found).table.uplift_10, named.uplift_large)
    assert named.uplift_large.abs().max() > 0.1


def test_each_arm_may_have_a_flag_of_its_own():
    small = TREATED * np.resize([0, 1], len(TABLE))
    model = classifier(small=small, large=TREATED - small)
    scores = score_uplift(LATER, uplift_model(model, treatment=["small", "large"])).table
    none, large = (model.predict_proba(LATER.assign(small=0, large=x))[:, 1] for x in (0, 1))
    assert_close(scores.uplift_large, large - none)


@pytest.mark.parametrize(("baseline", "sent"), [(None, 10), (0.15, 40)])
def test_a_plan_on_a_direct_uplift_counts_every_coupon_as_redeemed_without_a_baseline(
    baseline, sent
):
    model = lightgbm.LGBMRegressor(n_estimators=1, verbose=-1).fit(TABLE, np.full(len(TABLE), 0.1))
    trained = uplift_model(model, arms=["off5"], baseline=baseline)
    # A coupon costs all of its 5, or else 5 × (0.15 + 0.1).
    plan = plan_coupons(
        TABLE, trained, coupon={"off5": 5}, budget=50.5, expected_spend=True, quiet=True
    )
    assert f"{sent} of 800 users get a coupon." in plan.notes
    assert ("every coupon as redeemed" in repr(plan)) == (baseline is None)


def test_a_table_in_another_unit_stops_an_imported_model():
    trained = uplift_model(classifier(treated=TREATED))
    with pytest.raises(InvalidInput, match="rating is far out of range"):
        score_uplift(TABLE.assign(rating=100 * TABLE.rating), trained)


def test_a_dataframe_gives_the_same_model_as_its_file_and_renamed_columns_are_remembered(tmp_path):
    model, table = classifier(treated=TREATED), TABLE.assign(treated=TREATED)
    table.astype({"trips": "Int64"}).to_csv(tmp_path / "table.csv", index=False)
    from_frame, from_file = (
        uplift_model(model, data=data, columns={"stars": "rating"})
        for data in (table.astype({"trips": "Int64"}), tmp_path / "table.csv")
    )
    assert from_frame.artifact == from_file.artifact
    assert from_frame.artifact.manifest.inputs["stars"].shares
    assert len(score_uplift(LATER, from_frame).table) == len(LATER)
    assert from_frame.figures["features"]["rating"] == "the column rating"
    assert "Feature importance" in from_frame.report


def test_the_dots_that_skl2onnx_takes_from_a_ranker_s_names_are_restored():
    table = TABLE[["rating"]].astype("float32").add_prefix("order.").assign(detour_s=np.float32(1))
    columns = make_column_transformer((StandardScaler(), list(table)))
    graph = to_onnx(make_pipeline(columns, Ridge()).fit(table, AMOUNT), table[:1])
    assert graph.graph.input[0].name == "order_rating"
    assert import_model(graph, name="one_off").artifact.manifest.features == list(table)


def test_the_report_says_where_each_feature_of_a_ranker_comes_from():
    table = TABLE[["rating", "spend"]].rename(columns={"spend": "detour_s"})
    model = lightgbm.LGBMClassifier(n_estimators=3, verbose=-1).fit(table, ORDERED)
    with pytest.raises(
        InvalidInput, match=r"(?s)'rating', which is no.*--column order.rating=rating"
    ):
        import_model(model, name="one_off")
    trained = import_model(model, name="mine", columns={"order.rating": "rating"}, data=table)
    assert trained.figures["features"] == {
        "rating": "the order's attribute rating",
        "detour_s": "the server's detour_s",
    }


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"name": "risk"}, "risk cannot be imported"),
        ({"name": "one_off/2"}, "takes no version"),
        ({"name": "eta", "arms": ["a"]}, "need --name uplift"),
        ({"name": "one_off", "scene": "far"}, "'far' is none of"),
        ({"scene": "one_off"}, "are for a ranker"),
        ({"columns": {"stars": "ratings"}}, "the model has no feature ratings"),
        ({"treatment": ["coupon"]}, "the model has no feature coupon"),
        ({"treatment": ["tier"]}, "Say which of Gold, new, silver in tier is control"),
        ({"treatment": ["tier"], "control": "old"}, "tier is one of Gold, new, silver"),
        ({"arms": [0]}, "'0' is control"),
        ({"arms": ["a=1", "A=2"]}, "'a' is the name of two arms"),
        ({"control": 2, "arms": [3]}, "predicts no uplift"),
        ({"baseline": 0.1}, "An outcome model gives its own"),
        ({"data": pd.DataFrame({"x": [1], "y": [2]})}, "has none of the model's features"),
    ],
)
def test_a_wrong_keyword_is_named(keywords, message):
    with pytest.raises(InvalidInput, match=message):
        import_model(classifier(treated=TREATED), **{"name": "uplift", **keywords})
