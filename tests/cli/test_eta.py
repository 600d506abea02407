import csv
import json
import re
import shlex
from pathlib import Path
from random import Random

import pytest

from shunlu.models.folder import saving_model
from shunlu.models.repository import Repository
from tests.cli.run import shunlu
from tests.eta.known_deliveries import trained
from tests.test_docs import example

STAGES = "accept", "to_pickup", "wait", "ride", "handover"


def rows(path):
    return list(csv.DictReader(Path(path).read_text("utf-8").splitlines()))


@pytest.fixture(scope="module")
def manual(tmp_path_factory):
    """The page's commands, run without torch: their folder, and what training printed."""
    home = tmp_path_factory.mktemp("eta")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        patch.setattr("shunlu.learning.deep.find_spec", lambda _: None)
        commands = example("docs/eta.md", "sh")[0].replace("\\\n", "").splitlines()
        ran = [shunlu(*shlex.split(command)[1:]) for command in commands]
    assert [each.error for each in ran] == [""] * 3
    return home, ran[1].out


@pytest.fixture
def home(manual, monkeypatch):
    monkeypatch.chdir(manual[0])


def test_without_torch_training_uses_what_it_can(manual):
    home, printed = manual
    assert "these are left out: fm, ffm, deepfm, attention" in printed
    assert "The model's zone is Asia/Shanghai." in printed
    assert (home / "models/eta/state.json").exists()


def test_the_report_has_every_model_and_slice(home):
    report = json.loads(Path("model/report.json").read_text("utf-8"))
    assert {"global median", "linear", "lightgbm", "kept"} <= report["mae_s"].keys()
    assert list(report["by_stage"]) == [*STAGES, "total"]
    whole = report["by_stage"]["total"]
    for by in ("distance", "price", "hour", "merchant"):
        parts = [each["total"] for each in report[f"by_{by}"].values()]
        assert sum(each["orders"] for each in parts) == whole["orders"]
        assert sum(e["orders"] * e["mae_s"] for e in parts) / whole["orders"] == pytest.approx(
            whole["mae_s"]
        )
    assert Path("model/report.html").read_text("utf-8").count("<svg") == 5  # One is importance.


def test_predictions_keep_every_row_and_their_bounds(home):
    found = rows("times.csv")
    assert [r["order_id"] for r in found] == [r["order_id"] for r in rows("town/deliveries.csv")]
    for row in found:
        stages_s = [float(row[f"{stage}_s"]) for stage in STAGES]
        assert min(stages_s) >= 0
        assert sum(stages_s) - 1e-6 <= float(row["total_s"]) <= float(row["total_p90_s"])
        assert row["fallbacks"] == "NO_REAL_TIME NO_COURIERS"


def test_a_history_gives_real_time_features(home):
    flags = "--history town/deliveries.csv --couriers town/couriers.csv --duty town/duty.csv"
    shunlu(*f"eta predict town/deliveries.csv --model model --out live.csv {flags}".split())
    found = rows("live.csv")
    assert "NO_REAL_TIME" in found[0]["fallbacks"]
    assert sum(not row["fallbacks"] for row in found) > len(found) / 2


def test_bad_orders_keep_their_rows_and_local_times_are_the_models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    version = trained().version
    with saving_model(Path("model"), version.artifact):
        Path("orders.csv").write_text(
            "Shop;Placed At;distance_m\n4;2026-03-09 12:00;4000\n4;2026-03-09T04:00:00Z;4000\n"
            "4;soon;4000\n;2026-03-09 12:00;1\n4;2026-03-09 12:00;-1\n04;2026-03-09 12:00;\n"
        )
    command = "eta predict orders.csv --model model --out o.csv --column merchant_id=Shop"
    assert "estimates for 3 of 6 orders" in shunlu(*command.split(), "--skip-checks").out
    local, utc, *bad, new = rows("o.csv")
    assert float(local["wait_s"]) == pytest.approx(600, abs=60)
    assert local["total_s"] == utc["total_s"]
    assert [row["error"].split(": ")[:2] for row in bad] == [
        ["BAD_VALUE", "placed_at"],
        ["MISSING_VALUE", "merchant_id"],
        ["BAD_VALUE", "distance_m"],
    ]
    assert (new["new_merchant"], bad[0]["total_s"]) == ("true", "")


def test_the_least_file_trains_and_impossible_rows_are_counted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    start = 1_772_424_000
    lines = [f"o{n},m{n % 3},{start + 600 * n},{start + 600 * n + 900}" for n in range(60)]
    lines += [f"back,m,{start},{start - 1}", f"long,m,{start},{start + 90_000}", lines[0]]
    Path("d.csv").write_text("\n".join(["order_id,merchant_id,placed_at,picked_up_at", *lines]))
    printed = shunlu("eta", "train", "d.csv", "--out", "m", "--learners", "linear,lightgbm").out
    for words in ("Set aside 3 of 63", "1 OUT_OF_ORDER", "1 TOO_LONG", "1 DUPLICATE_ID", "a guess"):
        assert words in printed
    assert "The total runs from placed_at to picked_up_at." in printed
    shunlu("eta", "predict", "d.csv", "--model", "m", "--out", "o.csv")
    first = rows("o.csv")[0]
    assert float(first["accept_and_to_pickup_and_wait_s"]) == pytest.approx(900, abs=1)
    assert float(first["total_p90_s"]) == pytest.approx(900, abs=1)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train town/deliveries.csv", "--out DIR, --models DIR, or both"),
        ("train town/deliveries.csv --out x --learners knn", "'knn' is none of linear"),
        ("train town/deliveries.csv --out x --minutes soon", "--minutes"),
        ("train town/deliveries.csv --out x --plot nobody", "'nobody' has no delivery"),
        ("train town/duty.csv --out x", "merchant_id"),
        ("train town/deliveries.csv --out x --column nosuch=y", "nosuch is none of ours"),
        ("predict town/deliveries.csv --model town --out x.csv", "town is no model"),
        ("predict town/deliveries.csv --model model --out x.csv --duty town/duty.csv", "--history"),
        ("simulate --out town", "town is not empty"),
    ],
)
def test_a_mistake_is_named(home, command, message):
    assert message in shunlu("eta", *command.split()).error


def train_and_promote(first_day, total_s, end="delivered_at"):
    """Trains on 400 deliveries, 50 a day, whose totals are total_s(number, merchant) ± 30 s."""
    lines, random = [f"order_id,merchant_id,placed_at,{end}"], Random(first_day)
    for n in range(400):
        merchant, placed_s = random.randrange(4), 1_772_424_000 + 86_400 * first_day + 1728 * n
        delivered_s = placed_s + total_s(n, merchant) + random.randint(-30, 30)
        lines.append(f"o{n},m{merchant},{placed_s},{delivered_s}")
    Path("d.csv").write_text("\n".join(lines))
    command = "eta train d.csv --learners linear --out m --models models --promote"
    return shunlu(*command.split())


def usual_s(_, merchant):
    return 1800 if merchant % 2 else 600


def reversed_s(n, merchant):
    return usual_s(n, merchant + 1)


def promoted():
    return list(Repository(Path("models")).state("eta").promoted)


def test_a_sound_model_is_promoted_twice_and_then_compared_on_later_rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, again, later = (train_and_promote(day, usual_s) for day in (0, 0, 4))
    assert (first.error, again.error) == ("", "")
    assert "the model beats the global median" in first.out
    assert 'class="verdict">On the test set the model beats' in Path("m/report.html").read_text(
        "utf-8"
    )
    # The saved model was refitted on its own test set, so that set cannot test it.
    assert "not compared with eta/1, which may have trained on 60 of the 60" in again.out
    assert "for eta/2" in later.out + later.error
    assert promoted()[:2] == [1, 2]


def test_a_loser_to_the_global_median_is_saved_but_not_promoted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The merchants swap speeds in the test set, so the model errs by 1,200 s on every order, and
    # a constant between the two speeds by about 600.
    ran = train_and_promote(
        0, lambda n, merchant: (usual_s if n < 340 else reversed_s)(n, merchant)
    )
    assert "the model is worse than the global median" in ran.out
    assert "eta/1 in models is saved, but not promoted" in ran.error
    figures = re.search(
        r"60 test deliveries: (\S+), against (\S+) for the global median", ran.error
    )
    assert [float(each) for each in figures.groups()] == pytest.approx([1200, 600], abs=200)
    assert (promoted(), Path("m/model.onnx").exists()) == ([], True)


def test_a_loser_to_the_promoted_version_is_not_promoted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert not train_and_promote(0, usual_s).error
    # Until the test set, the slow merchants take 300 s more than they did, and than they will.
    ran = train_and_promote(9, lambda n, m: usual_s(n, m) + (300 if m % 2 and n < 340 else 0))
    assert "for the global median" in ran.out
    assert re.search(r"against \d\d\.\d for eta/1\. .* clearly worse", ran.error)
    assert promoted() == [1]


def test_a_promoted_version_with_another_total_is_not_compared(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert not train_and_promote(0, usual_s, "reached_at").error
    ran = train_and_promote(9, usual_s)
    assert "not compared with eta/1: its total ends at reached_at" in ran.out
    assert promoted() == [1, 2]
