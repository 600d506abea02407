"""What serves, as the repository changes under a running app."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from shunlu.errors import InvalidInput
from shunlu.features.profiles import Profiles, user_keys
from shunlu.matching.ranking.coarse import CoarseWeights
from shunlu.model_kinds import model_registry
from shunlu.models.repository import Artifact, Manifest, PromotionState, Repository
from tests.events.serving import logged, opened_app, search
from tests.matching.books import NOW_S, order, put
from tests.models.graphs import add, graph, times


@pytest.fixture
def models(tmp_path):
    (tmp_path / "models").mkdir()
    return tmp_path / "models"


@pytest.fixture
def app(tmp_path, models):
    with opened_app(tmp_path, models=models) as app:
        put(app.book, order("o", price_minor=100))
        yield app


def served(app):
    app.refresh_models()
    _, ranking = search(app)
    return ranking.ranker, ranking.rows["score"][0]


def promote_unchecked(models, *numbers):
    model_registry(models).repository.change_state(
        "one_off", lambda _: PromotionState(promoted=numbers)
    )


def test_a_version_is_a_candidate_until_promoted_and_rolls_back_in_turn(app, models):
    registry = model_registry(models)
    assert [add(models, times(2)), add(models, times(3))] == [1, 2]
    assert served(app)[0] == "rule"
    registry.promote("one_off", 1)
    assert served(app) == ("one_off/1", 200)
    registry.promote("one_off", None)
    assert served(app) == ("one_off/2", 300)
    registry.roll_back("one_off")
    assert served(app) == ("one_off/1", 200)
    registry.roll_back("one_off")
    assert (served(app)[0], app.models().failures) == ("rule", {})


def test_so_is_a_dictionary_and_a_ranker_cannot_precede_it(app, models):
    registry = model_registry(models)
    profiles = Profiles.of(["profile.stars"], user_keys(["driver"]), np.zeros(1), [[4]])
    manifest = Manifest(kind="profiles", features=["profile.stars"])
    registry.repository.add("profiles", Artifact(manifest, arrays=profiles.arrays))
    add(models, times(2), "profile.stars")
    app.refresh_models()
    assert "profile.stars" not in search(app)[1].layout.names
    with pytest.raises(InvalidInput, match="which the promoted profiles lack"):
        registry.promote("one_off", 1)

    registry.promote("profiles", 1)
    registry.promote("one_off", 1)
    assert served(app) == ("one_off/1", 8)
    registry.roll_back("profiles")
    assert served(app)[0] == "rule"
    assert "profile.stars" in search(app)[1].fallback


def test_a_shadow_scores_for_the_logs_alone(app, models, tmp_path):
    model_registry(models).promote("one_off", add(models, times(2)))
    model_registry(models).shadow("one_off", add(models, times(3)))
    assert served(app) == ("one_off/1", 200)
    app.maintain(NOW_S)
    found = logged(tmp_path / "logs", "responses", "ranker, score, shadow, shadow_score")
    assert found == [("one_off/1", 200, "one_off/2", 300)]


@pytest.mark.parametrize(
    ("onnx", "feature", "why"),
    [
        (times(2)[:40], "price_minor", "not a usable model"),
        (b"", "price_minor", "no model.onnx"),
        (times(2), "star_sign", "'star_sign', which is no known feature"),
        (graph("zero = Sub(x, x) score = Div(x, zero)"), "price_minor", "finite"),
        (graph("score = Identity(x)", rows=100), "price_minor", "failed"),
    ],
    ids=["cut", "absent", "unknown feature", "infinite", "fixed rows"],
)
def test_a_broken_version_is_not_promoted(models, onnx, feature, why):
    registry = model_registry(models)
    with pytest.raises(InvalidInput, match=f"one_off/1 .*{why}"):
        registry.promote("one_off", add(models, onnx, feature))
    assert registry.repository.state("one_off") == PromotionState()


@pytest.mark.parametrize("name", ["manifest.json", "model.onnx", "arrays.npz"])
@pytest.mark.parametrize("kept_bytes", [None, 0, 30])
def test_the_old_version_serves_visibly_until_a_copy_is_whole(tmp_path, models, name, kept_bytes):
    add(models, times(2))
    coarse = CoarseWeights.linear({"detour_s": -1}).arrays
    Repository(models).add(
        "one_off", Artifact(Manifest(features=["price_minor"]), times(3), coarse)
    )
    file = models / "one_off/2" / name
    whole = file.read_bytes()
    file.unlink()
    if kept_bytes is not None:
        file.write_bytes(whole[:kept_bytes])
    promote_unchecked(models, 1)
    with opened_app(tmp_path, models=models) as app:
        put(app.book, order("o", price_minor=100))
        promote_unchecked(models, 1, 2)
        assert served(app) == ("one_off/1", 200)
        assert "one_off/2" in app.models().failures["one_off"]
    with opened_app(tmp_path, models=models) as app:
        assert served(app) == ("one_off/1", 200)
        assert "one_off/2" in app.models().failures["one_off"]
        file.write_bytes(whole)
        assert (served(app), app.models().failures) == (("one_off/2", 300), {})


def test_a_file_that_changes_after_it_has_loaded_is_taken_up_if_its_manifest_agrees(app, models):
    model_registry(models).promote("one_off", add(models, times(2)))
    assert served(app) == ("one_off/1", 200)
    (models / "one_off/1/model.onnx").write_bytes(times(5))
    assert served(app) == ("one_off/1", 200)
    assert "model.onnx is damaged" in app.models().failures["one_off"]
    (models / "one_off/1/manifest.json").write_text('{"features": ["price_minor"]}')
    assert served(app) == ("one_off/1", 500)


@pytest.mark.parametrize(
    "damage",
    [
        shutil.rmtree,
        lambda home: shutil.rmtree(home / "1"),
        lambda home: (home / "state.json").write_text("{"),
        lambda home: (home / "state.json").write_text('{"format_version": 2}'),
        lambda home: (home / "state.json").write_text('{"promoted": [7]}'),
        lambda home: (home / "state.json").write_text('{"format_version": 1}'),
    ],
)
def test_damage_to_the_folder_leaves_what_is_loaded_serving(app, models, damage):
    model_registry(models).promote("one_off", add(models, times(2)))
    app.refresh_models()
    damage(models / "one_off")
    assert served(app) == ("one_off/1", 200)
    assert list(app.models().failures) == ["one_off"]


def test_the_rule_ranks_visibly_when_a_model_fails_on_real_rows(app, models):
    # Nobody has seen the order, so the feature is NaN, and so is the score.
    model_registry(models).promote("one_off", add(models, times(2), "viewers_overlap"))
    app.refresh_models()
    _, ranking = search(app)
    assert (ranking.ids, ranking.ranker) == (["o"], "rule")
    assert "one_off/1 gave other than one finite" in ranking.fallback


def test_a_repository_of_format_1_serves(app, models, tmp_path):
    """Every later release must serve these files, so they are never edited."""
    shutil.copytree(Path(__file__).with_name("format_1"), models, dirs_exist_ok=True)
    assert served(app) == ("one_off/1", 200)
    app.maintain(NOW_S)
    assert logged(tmp_path / "logs", "responses", 'shadow, shadow_score, "profile.stars"') == [
        ("one_off/2", 12, 4)
    ]
