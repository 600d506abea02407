"""Imports a user's own model. See docs/importing.md."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Literal, NamedTuple, Unpack

import msgspec

from shunlu.api.destination import Destination
from shunlu.api.results import TrainedModel
from shunlu.api.run import (
    Options,
    PathName,
    Run,
    TableLike,
    check_choice,
    names_of,
    path_of,
    source_of,
)
from shunlu.config import load_settings
from shunlu.errors import InvalidInput
from shunlu.eta.config import KIND as ETA
from shunlu.eta.features import ATTRIBUTE_PREFIX
from shunlu.eta.inputs import column_of
from shunlu.eta.training.imported import eta_artifact, read_calibration
from shunlu.eta.training.imported_names import is_read_as_written, served_names
from shunlu.incentives.uplift.imported import uplift_artifact
from shunlu.incentives.uplift.imported_arms import UpliftRoles
from shunlu.incentives.uplift_model import KIND as UPLIFT
from shunlu.learning.importance import importance_line
from shunlu.learning.imported import ImportedModel
from shunlu.learning.importing.fitted import read_fitted
from shunlu.learning.importing.reading import content_of, read_content
from shunlu.learning.importing.report import ImportReport
from shunlu.learning.importing.source import ModelSource
from shunlu.learning.importing.training_table import read_cells, read_some_cells
from shunlu.matching.ranking.features import PARTIES, is_attribute, is_users_own
from shunlu.matching.ranking.learned import check_supplied, promoted_features
from shunlu.matching.training.imported import ranker_artifact
from shunlu.model_kinds import kind_names
from shunlu.models.repository import RANKER, Artifact, Repository, split_reference
from shunlu.roads.network import Roads
from shunlu.settings import Settings
from shunlu.tables import TableSource
from shunlu.tables.columns import bare, listed

_PRINTED_FEATURES = 30


class _Made(NamedTuple):
    artifact: Artifact
    notes: list[str]
    origins: list[str]
    """Each of the model's features has a phrase for where its value will come from."""


def import_model(
    model: object,
    *,
    name: str,
    features: Sequence[str] = (),
    data: "TableLike | None" = None,
    scene: str | None = None,
    logs: PathName | None = None,
    roads: PathName | None = None,
    config: PathName | None = None,
    treatment: Sequence[str] = (),
    control: str | float | None = None,
    arms: Sequence[str | float] = (),
    baseline: float | None = None,
    outcome: str | None = None,
    outcome_type: Literal["probability", "amount"] | None = None,
    out: PathName | None = None,
    models: PathName | None = None,
    promote: bool = False,
    **options: Unpack[Options],
) -> TrainedModel:
    """Converts your own model, checks it against the original, and saves it under `name`.

    `model` is the path of a LightGBM, XGBoost or ONNX file, or a fitted model of LightGBM, XGBoost
    or scikit-learn, or an `onnx.ModelProto`. The name "eta" makes a model of delivery times,
    "uplift" an uplift model, and any other a ranker. `features` name its inputs in order, and
    `columns` rename some. `data` is its training table, or for "eta" deliveries to calibrate on.
    `scene`, `logs` and `config` are for a ranker, `roads` for a ranker or "eta", and the keywords
    from `treatment` to `outcome_type` for an uplift model.
    """
    run, kind = Run(**options), _kind_of(name)
    to = Destination(run, out, None if kind == UPLIFT else models, promote and kind != UPLIFT)
    check_choice(outcome_type, ("probability", "amount"), "--outcome-type")
    roles = UpliftRoles(
        treatment=tuple(names_of(treatment)),
        control=None if control is None else str(control),
        arms=tuple(names_of(arms if isinstance(arms, str) else map(str, arms))),
        baseline=baseline,
        outcome=outcome or "outcome",
        outcome_type=outcome_type,
    )
    if kind != UPLIFT and roles != UpliftRoles():
        message = "--treatment, --control, --arms, --baseline and --outcome need --name uplift."
        raise InvalidInput("BAD_SETTING", message)
    if kind != RANKER and (scene or logs or config or (roads and kind == UPLIFT)):
        message = f"--scene, --logs, --roads and --config are for a ranker, and not for {name}."
        raise InvalidInput("BAD_SETTING", message)
    table, network = (
        source_of(data, "data"),
        Roads.load(folder) if (folder := path_of(roads)) else None,
    )
    imported, source = _read(model, kind, names_of(features), table, run)
    if kind != ETA or table is None:
        _check_renames(run.columns, source)

    with run.progress("Importing"):
        if kind == ETA:
            made = _eta(imported, table, network, run)
        elif kind == UPLIFT:
            made = _uplift(imported, roles, run)
        else:
            made = _ranker(imported, name, scene, to.models, path_of(logs), network, config)
    notes, manifest = [*imported.notes, *made.notes], made.artifact.manifest
    if table is None:
        notes.append("With no --data, input checks rest on those ranges, and drift is not known.")
    own_names = list(source.own_names.values())
    report = ImportReport(source.label, imported, manifest, own_names, made.origins, notes)
    run.say_lines(report.summary())
    run.say_table(report.table()[: 1 + _PRINTED_FEATURES])
    if (rest := len(own_names) - _PRINTED_FEATURES) > 0:
        run.say(f"The report has the other {rest:,} features.")
    run.say_lines([*notes, importance_line(manifest.metrics["importance"])])
    to.save(made.artifact, report.write, name=name)
    if kind == UPLIFT:
        _keep_uplift_model(made.artifact, path_of(models), to.out, run)
    return TrainedModel(run, made.artifact, report.write)


def _kind_of(name: str) -> str:
    if split_reference(name)[1] is not None:
        raise InvalidInput("BAD_SETTING", "takes no version, as each import adds one.", "--name")
    if name in (ETA, UPLIFT):
        return name
    if name in kind_names():
        message = (
            f"{name} cannot be imported. Give eta, uplift, or a ranker's name such as one_off."
        )
        raise InvalidInput("BAD_SETTING", message, "--name")
    return RANKER


def _read(
    model: object, kind: str, features: Sequence[str], table: TableSource | None, run: Run
) -> tuple[ImportedModel, ModelSource]:
    source = ModelSource(f"the {type(model).__name__}", None, features, run.columns)
    if table is not None and kind == ETA:
        # The calibration reads the table again, and says what there is to say of it.
        reading = replace(run.reading(), notify=lambda _: None)
        source.read_cells = partial(read_some_cells, table, reading, is_read_as_written)
        source.has_later_rows = True
    elif table is not None:
        source.read_cells = partial(read_cells, table, run.reading(), run.say)
    if kind == RANKER:
        source.prefixes = (*PARTIES, "profile", "habit")
    if not isinstance(model, str | PathLike):
        return read_fitted(model, source), source
    path = Path(model).expanduser()
    source.label, source.folder = str(path), path.parent
    return read_content(content_of(path), source), source


def _check_renames(renames: Mapping[str, str], source: ModelSource) -> None:
    for ours, theirs in renames.items():
        if bare(source.own_names.get(ours, "")) != bare(theirs):
            known = listed(list(source.own_names.values()))
            message = f"{ours}={theirs}: the model has no feature {theirs}. It has {known}."
            raise InvalidInput("BAD_SETTING", message, "--column")


def _ranker(
    model: ImportedModel,
    name: str,
    scene: str | None,
    models: Path | None,
    logs: Path | None,
    roads: Roads | None,
    config: PathName | None,
) -> _Made:
    settings = load_settings(Settings, path_of(config), {}).matching
    scenes = list(settings.ranking())
    check_choice(scene, scenes, "--scene")
    repository = Repository(models) if models else None
    _check_features(model.schema.names, promoted_features(repository))
    artifact, notes = ranker_artifact(
        model,
        scene=scene or (name if name in scenes else "one_off"),
        repository=repository,
        logs=logs,
        roads=roads,
        settings=settings,
        sample=model.training_rows,
    )
    if name not in scenes:
        notes.append(
            f"{name} is no scene's name, so it ranks only where a setting or arm names it."
        )

    def origin(feature: str) -> str:
        party, _, key = feature.partition(".")
        if is_attribute(feature):
            return f"the {party}'s attribute {key}"
        return f"the profiles, as {feature}" if is_users_own(feature) else f"the server's {feature}"

    return _Made(artifact, notes, list(map(origin, artifact.manifest.features)))


def _check_features(names: Sequence[str], supplied: Sequence[str]) -> None:
    """Adds to the server's own check the way to rename a feature."""
    try:
        check_supplied("The model", names, supplied)
    except InvalidInput as error:
        if not (own := [name for name in names if name not in supplied and "." not in name]):
            raise
        message = (
            f"{error}\nYour own values are the attributes order.KEY, trip.KEY and request.KEY, "
            f"as in --column order.{own[0]}={own[0]}. The server supplies {', '.join(supplied)}."
        )
        raise InvalidInput(error.reason, message) from error


def _eta(model: ImportedModel, table: TableSource | None, roads: Roads | None, run: Run) -> _Made:
    names, _ = served_names(model)
    # A feature that the server computes, such as the hour, is renamed but has no column to read.
    served, renames = dict(zip(model.schema.names, names, strict=True)), {}
    for ours, theirs in run.columns.items():
        column = served.get(ours, ours).removeprefix(ATTRIBUTE_PREFIX)
        if ours not in served or column_of(served[ours]) == column:
            renames[column] = theirs
    reading = replace(run.reading(roads.zone.key if roads else ""), renames=renames)
    deliveries, zone = read_calibration(table, reading, model) if table else ([], reading.timezone)
    artifact, notes = eta_artifact(
        model, timezone=zone or "UTC", calibration=deliveries, roads=roads
    )
    notes.append(f"The model's zone is {zone or 'UTC, for want of --timezone'}.")
    manifest = msgspec.structs.replace(artifact.manifest, columns=renames)
    origins = [
        f"the delivery's attribute {name.removeprefix(ATTRIBUTE_PREFIX)}"
        if name.startswith(ATTRIBUTE_PREFIX)
        else f"the {'delivery' if column_of(name) == name else 'server'}'s {name}"
        for name in names
    ]
    return _Made(artifact._replace(manifest=manifest), notes, origins)


def _uplift(model: ImportedModel, roles: UpliftRoles, run: Run) -> _Made:
    artifact, notes = uplift_artifact(model, roles, run.columns)
    origins = [
        f"the column {run.columns.get(name, name)}"
        if name in artifact.manifest.features
        else "the arm"
        for name in model.schema.names
    ]
    return _Made(artifact, notes, origins)


def _keep_uplift_model(artifact: Artifact, models: Path | None, out: Path | None, run: Run) -> None:
    """No server loads an uplift model, so it is never promoted, and commands name its folder."""
    if models:
        out = models / UPLIFT / str(Repository(models).add(UPLIFT, artifact))
        run.say(f"Wrote the model in {out}. An uplift model needs no promotion.")
    if out:
        run.say(f"Give --model {out} to `shunlu uplift score` or `shunlu coupons plan`.")
