import os

import numpy as np
import pytest

from shunlu import model_kinds
from shunlu.api.destination import Destination
from shunlu.api.run import Run
from shunlu.cli.destination import DestinationFlags
from shunlu.errors import InvalidInput
from shunlu.learning.promotion import Holdout, training_period
from shunlu.models.registry import ModelRegistry
from shunlu.models.repository import Artifact, Manifest, Repository

TIMES_S = np.arange(1000.0, 1200.0)
NOISE = np.random.default_rng(0).uniform(0, 1, len(TIMES_S))


@pytest.fixture(autouse=True)
def any_version_can_serve(monkeypatch):
    monkeypatch.setattr(
        model_kinds, "model_registry", lambda folder: ModelRegistry(Repository(folder), str)
    )


def mean_of(errors):
    return lambda weights: float(np.average(errors, weights=weights))


def promote(folder, errors, *, baseline=100.0, trained_s=(0, 999), leaks=()):
    """A stored version's errors on the test set are in its arrays."""
    errors = errors + NOISE
    manifest = Manifest(kind="eta", data=training_period(trained_s))
    holdout = Holdout(
        metric="MAE",
        higher_is_better=False,
        units="deliveries",
        times_s=TIMES_S,
        model=mean_of(errors),
        baseline_name="a constant",
        baseline=mean_of(baseline + NOISE[::-1]),
        score=lambda version: mean_of(version.arrays["errors"]),
    )
    artifact = Artifact(manifest, arrays={"errors": errors})
    Destination(Run(), None, folder, True).save(artifact, holdouts=[holdout], objections=leaks)


def promoted(folder):
    return Repository(folder).state("eta").promoted


def test_a_loser_to_its_baseline_is_saved_and_not_promoted(tmp_path):
    with pytest.raises(InvalidInput, match=r"200\.5, against 100\.5 for a constant") as refusal:
        promote(tmp_path, 200)
    assert f"shunlu models promote eta/1 --models {tmp_path}" in str(refusal.value)
    assert (Repository(tmp_path).numbers("eta"), promoted(tmp_path)) == ([1], ())


def test_a_tie_with_the_baseline_is_promoted(tmp_path):
    promote(tmp_path, 100.01)
    assert promoted(tmp_path) == (1,)


def test_a_suspected_leak_is_not_promoted(tmp_path):
    with pytest.raises(InvalidInput, match="refund predicts the label"):
        promote(tmp_path, 0, leaks=["refund predicts the label."])
    assert promoted(tmp_path) == ()


def test_a_model_may_trail_the_promoted_version_by_two_percent(tmp_path):
    promote(tmp_path, 50)
    with pytest.raises(InvalidInput, match="for eta/1"):
        promote(tmp_path, 52)
    promote(tmp_path, 50.5)
    assert promoted(tmp_path) == (1, 3)


def test_rows_that_the_promoted_version_trained_on_are_left_out(tmp_path, capsys):
    # It has learned the first half by heart, and errs by 60 on the rest.
    promote(tmp_path, np.where(TIMES_S < 1100, 0, 60), trained_s=(0, 1099))
    promote(tmp_path, 50)
    assert promoted(tmp_path) == (1, 2)
    assert "MAE on 100 test deliveries: 50.5, against 60.5 for eta/1" in capsys.readouterr().out


def test_it_says_so_when_the_promoted_version_trained_on_the_whole_test_set(tmp_path, capsys):
    promote(tmp_path, 0, trained_s=(0, 1199))
    promote(tmp_path, 50)
    assert "may have trained on 200 of the 200 test deliveries" in capsys.readouterr().out


def test_a_version_with_no_training_period_is_compared_on_rows_later_than_its_files(tmp_path):
    promote(tmp_path, 10, trained_s=())
    os.utime(tmp_path / "eta/1/manifest.json", (1149, 1149))
    with pytest.raises(InvalidInput, match="on 50 test deliveries"):
        promote(tmp_path, 50)


def test_a_damaged_promoted_version_does_not_block_its_replacement(tmp_path, capsys):
    promote(tmp_path, 10)
    (tmp_path / "eta/1/arrays.npz").write_bytes(b"")
    promote(tmp_path, 50)
    assert promoted(tmp_path) == (1, 2)
    assert "not compared with eta/1: eta/1 cannot be read" in capsys.readouterr().out


@pytest.mark.parametrize("flags", [{}, {"out": "model", "promote": True}])
def test_flags_that_save_nothing_or_promote_nowhere_are_refused(flags):
    with pytest.raises(InvalidInput, match="--models DIR"):
        Destination(Run(), **vars(DestinationFlags(**flags)))
