from contextlib import chdir
from pathlib import Path

import pytest

from shunlu.api.results import Result, TableResult, TrainedModel, copying_reports, version_of
from shunlu.api.run import Run
from shunlu.errors import InvalidInput
from shunlu.learning.report import Report
from shunlu.models.repository import Artifact, Manifest
from shunlu.tables import write_table
from tests.safety.samples import MODELS


def test_a_report_is_written_once_and_only_when_it_is_asked_for():
    folders = []

    def write(folder):
        folders.append(folder)
        Report('A "title"', "Good.").save(folder, {"auc": 0.75})

    result = Result(Run(), write)
    assert not folders
    assert (result.figures, "<h1>A &quot;title" in result.report) == ({"auc": 0.75}, True)
    assert "&lt;h1&gt;A &amp;quot;title" in result._repr_html_()
    assert len(folders) == 1


def test_a_copied_report_outlives_its_file(tmp_path):
    (page := tmp_path / "map.html").write_text("杭州", "utf-8")
    result = Result(Run(), copying_reports(page))
    page.unlink()
    assert (result.report, result.figures) == ("杭州", {})


def test_a_table_shows_its_notes_and_rows_as_text(tmp_path):
    run = Run(quiet=True)
    run.say("Set aside <i>.")
    with chdir(tmp_path):
        write_table(Path("t.csv"), {"code": ["007", "=<b>"], "chance": [0.5, 1.0]})
        result = TableResult(run, Path("t.csv"))
    assert result.table.to_dict("list") == {"code": ["007", "=<b>"], "chance": [0.5, 1.0]}
    assert repr(result) == "Set aside <i>."
    assert "&lt;i&gt;" in (page := result._repr_html_())
    assert "=&lt;b&gt;" in page


def test_a_model_is_a_result_or_a_folder_of_the_right_kind():
    manifest = Manifest(kind="risk", metrics={"importance": {"b": 0.75, "a": 0.25}})
    model = TrainedModel(Run(), Artifact(manifest))
    assert model.importance.to_dict("list") == {"feature": ["b", "a"], "importance": [0.75, 0.25]}
    assert version_of(model, "risk").manifest is manifest
    assert version_of(str(MODELS / "risk/1"), "risk").onnx
    for wrong in (model, MODELS / "risk/1"):
        with pytest.raises(InvalidInput, match="of the kind 'risk', and this needs 'eta'"):
            version_of(wrong, "eta")
    with pytest.raises(InvalidInput, match="is a dict, and not a TrainedModel"):
        version_of({}, "risk")
