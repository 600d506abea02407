import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from shunlu.errors import InvalidInput, attempt
from shunlu.matching.ranking.coarse import CoarseWeights
from shunlu.model_kinds import live_models, model_registry
from shunlu.models.repository import Artifact, Manifest, Repository
from tests.fuzz.damage import damaged_bytes, damaged_json, fuzz, replaced
from tests.models.graphs import times


@pytest.fixture
def repository(tmp_path):
    repository, coarse = Repository(tmp_path), CoarseWeights.linear({"detour_s": -1})
    manifest = Manifest(features=["price_minor"], parameters={"budget": 1234.5, "name": "顺路"})
    repository.add("one_off", Artifact(manifest, times(2), coarse.arrays))
    model_registry(tmp_path).promote("one_off", 1)
    return repository


def contents(repository):
    version = repository.load("one_off", 1)
    arrays = {name: array.tolist() for name, array in version.arrays.items()}
    return repository.state("one_off"), version.manifest, version.onnx, arrays


def test_a_damaged_file_is_named_unless_it_still_means_the_same(repository):
    home, whole = repository.folder / "one_off", contents(repository)

    def trial(rng):
        file = rng.choice([home / "state.json", *sorted(home.glob("1/*"))])
        with replaced(file, damaged_bytes(rng, file.read_bytes())):
            found = attempt(contents, repository)
        if isinstance(found, InvalidInput):
            assert found.reason == "BAD_MODEL"
            assert file.name in str(found) or "newer" in str(found)
            return True
        assert found == whole
        return False

    assert fuzz(400, trial) > 0.8


@pytest.mark.parametrize("name", ["profiles/1/arrays.npz", "one_off/2/manifest.json"])
def test_damage_to_a_version_with_no_checksums_never_stops_a_server(tmp_path, name):
    folder = shutil.copytree(Path(__file__).parents[1] / "models/format_1", tmp_path / "models")
    file = folder / name

    def trial(rng):
        with replaced(file, damaged_bytes(rng, file.read_bytes())):
            return bool(live_models(Repository(folder)).refresh(["one_off/2"]).failures)

    assert fuzz(60, trial) > 0.3


@pytest.mark.parametrize("name", ["state.json", "1/manifest.json"])
def test_json_edited_by_hand_serves_or_is_listed_as_a_failure(repository, name):
    file = repository.folder / "one_off" / name
    fields = json.loads(file.read_text())
    del fields["checksum"]

    def trial(rng):
        with replaced(file, json.dumps(damaged_json(rng, fields)).encode()):
            loaded = live_models(repository).refresh([])
            (listed,) = model_registry(repository.folder).versions(loaded.failures)
        if ranker := loaded.serving.get("one_off"):
            assert ranker.model.score(np.float32([[3]])).tolist() == [6]
        else:
            assert listed.problem or loaded.failures or listed.role != "promoted"
        return bool(loaded.failures)

    assert 0.3 < fuzz(60, trial) < 1
