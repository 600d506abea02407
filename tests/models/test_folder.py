import pytest

from shunlu.errors import InvalidInput
from shunlu.models.folder import open_model, saving_model
from shunlu.models.repository import Artifact, Manifest


def test_a_model_replaces_an_earlier_one_and_keeps_the_users_files(tmp_path):
    with saving_model(tmp_path, Artifact(Manifest(kind="eta"), b"old")) as folder:
        (folder / "report.html").write_text("old")
    (tmp_path / "scores.csv").write_text("mine")
    with saving_model(tmp_path, Artifact(Manifest(kind="eta"), b"new")):
        pass
    assert open_model(tmp_path, "eta").onnx == b"new"
    assert {f.name for f in tmp_path.iterdir()} == {"manifest.json", "model.onnx", "scores.csv"}
    with pytest.raises(InvalidInput, match="needs 'uplift'"):
        open_model(tmp_path, "uplift")
