import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import duckdb
import numpy as np
import pytest

from shunlu.simulator.funnel import simulate_funnel
from tests.cli.run import shunlu

ROOT = Path(__file__).parents[2]
# Its probability of a click is price / 100, and a quarter of the clicks buy.
SAMPLE = ROOT / "tests/learning/funnel/format_1"


def test_the_manuals_example_learns_the_true_probabilities(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    page = (ROOT / "docs/funnels.md").read_text(encoding="utf-8")
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", page, re.S))
    monkeypatch.chdir(tmp_path)
    exec(blocks["python"], {})
    for line in blocks["sh"].replace("\\\n", "").splitlines():
        assert not shunlu(*shlex.split(line)[1:]).error

    report = json.loads(Path("funnel/report.json").read_text(encoding="utf-8"))
    models = report["models"]
    assert list(models) == ["clicks-only", "esmm", "esm2", "hm3"]
    assert report["chosen"] == min(models, key=lambda kind: models[kind]["tuning_log_loss"])
    page = Path("funnel/report.html").read_text(encoding="utf-8")
    assert "HM³" in page
    auc = models[report["chosen"]]["auc"]["value"]
    assert re.search(rf'"verdict">The saved model is \S+, with a test AUC of {auc:.3f}', page)
    scored, truth = duckdb.read_csv("scored.csv").fetchnumpy(), simulate_funnel(8_000).true_chances
    for name, true in (("p_click", truth[:, 0]), ("p_buy", truth[:, -1])):
        assert np.corrcoef(scored[name], true)[0, 1] > 0.6
        assert scored[name].mean() == pytest.approx(true.mean(), rel=0.3)


def score(home, text, *flags, model=SAMPLE):
    (home / "new.csv").write_text(text)
    return shunlu(
        "funnel", "score", home / "new.csv", "--model", model, "--out", home / "out.csv", *flags
    )


def test_a_model_of_format_1_scores_without_torch(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert not score(tmp_path, "id,cost\n007,50\n", "--column", "price=cost").error
    assert (tmp_path / "out.csv").read_text().split() == [
        "id,cost,p_click,p_buy,p_buy_if_clicked",
        "007,50,0.5,0.125,0.25",
    ]
    assert "needs torch" in shunlu("funnel", "train", "x.csv", "--out", tmp_path / "model").error


def test_what_cannot_be_scored_is_named(tmp_path):
    assert "lacks the model's price" in score(tmp_path, "id,cost\n1,50\n").error
    assert "nosuch is none" in score(tmp_path, "price\n1\n", "--column", "nosuch=typo").error
    manifest = shutil.copytree(SAMPLE, tmp_path / "newer") / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"layout_version": 1', '"layout_version": 2'))
    assert "newer shunlu" in score(tmp_path, "price\n1\n", model=manifest.parent).error
