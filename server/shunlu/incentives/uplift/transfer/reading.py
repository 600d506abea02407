"""Reading of a trial and a log, which are checked against each other and encoded alike."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import stats

from shunlu.errors import InvalidInput
from shunlu.features.schema import Schema
from shunlu.incentives.uplift.levels import doses_of, keys_of
from shunlu.incentives.uplift.reading import TrialColumns, TrialData, read_data, read_trial
from shunlu.incentives.uplift.trial import MIN_ROWS_IN_ARM, Trial
from shunlu.tables import Frame, TableSource
from shunlu.tables.columns import listed

FAR_APART = 0.5  # By the Kolmogorov-Smirnov distance.


def read_both(
    trial_file: TableSource,
    log_file: TableSource,
    roles: TrialColumns,
    later_file: TableSource | None = None,
) -> TrialData:
    """Returns the trial with its log, and notes on both files."""
    if _are_same(trial_file, log_file):
        message = "is the trial's own file. Give the log of the old policy, or leave the flag out."
        raise InvalidInput("BAD_SETTING", message, "--observational")
    if roles.strata:
        message = (
            "cannot be used with --observational. Give those columns in --features and "
            "--categorical instead, so that the model adjusts for them."
        )
        raise InvalidInput("BAD_SETTING", message, "--strata")
    data = read_data(trial_file, roles, later_file)
    if data.whole.is_money:
        raise _not_binary(trial_file, roles)
    doses_of(data.whole.arm_names)
    roles = replace(roles, redeemed=None, time=None, is_evaluated=False)
    source = roles.open(log_file)
    levels = source.read(roles.columns()).texts(roles.treatment)
    logged = Counter(cell for cell in levels if cell or not roles.control.strip())
    _check_levels(trial_file, data.whole.arm_names, log_file, logged)
    log, _, notes = read_trial(source, roles)
    if log.is_money:
        raise _not_binary(log_file, roles)
    doses_of(log.arm_names)

    schema = _common_schema({trial_file: data.whole, log_file: log})
    whole = _recoded(data.whole, schema)
    log = _with_arms(_recoded(log, schema), whole.arm_names)
    earlier = whole if data.earlier is data.whole else _recoded(data.earlier, schema)
    notes = [*data.notes, *notes, _bias(log_file, log, whole), *_shifts(log, whole)]
    return TrialData(whole, earlier, data.later and _recoded(data.later, schema), notes, log)


def _are_same(one: TableSource, other: TableSource) -> bool:
    if isinstance(one, Path) and isinstance(other, Path):
        return one.exists() and other.exists() and one.samefile(other)
    return isinstance(one, Frame) and isinstance(other, Frame) and one.rows is other.rows


def _not_binary(path: TableSource, roles: TrialColumns) -> InvalidInput:
    message = f"{path} has amounts in {roles.outcome}. With --observational it must be binary."
    return InvalidInput("BAD_VALUE", message)


def _check_levels(
    trial_file: TableSource, arms: Sequence[str], log_file: TableSource, logged: Counter[str]
) -> None:
    names, sizes = dict[float | str, str](), Counter[float | str]()
    for key, (name, size) in zip(keys_of(list(logged)), logged.items(), strict=True):
        names.setdefault(key, name)
        sizes[key] += size
    if len(sizes) == 1:
        message = (
            f"{log_file} has no variation in the subsidy: every row has {_listed(list(logged)[:1])}"
            ", so it cannot show what a subsidy does. Give a log with all of the trial's levels, "
            "or leave out --observational."
        )
        raise InvalidInput("NO_VARIATION", message)
    ours = dict(zip(keys_of(arms), arms, strict=True))
    theirs = {key: name for key, name in names.items() if sizes[key] >= MIN_ROWS_IN_ARM}
    faults = [
        f"{has} has the level{'s' if len(extra) > 1 else ''} {_listed(extra)}, which {lacks} lacks."
        for has, lacks, extra in (
            (trial_file, log_file, [name for key, name in ours.items() if key not in theirs]),
            (log_file, trial_file, [name for key, name in theirs.items() if key not in ours]),
        )
        if extra
    ]
    if faults and sizes:  # A file with no rows gets the reader's own error.
        advice = f"Keep the levels that have {MIN_ROWS_IN_ARM} rows or more in both files."
        raise InvalidInput("LEVELS_DIFFER", " ".join([*faults, advice]))


def _listed(names: Sequence[str]) -> str:
    return listed([repr(name[:40]) for name in names])


def _with_arms(log: Trial, names: tuple[str, ...]) -> Trial:
    places = np.array([keys_of(names).index(key) for key in keys_of(log.arm_names)])
    return replace(log, arm_names=names, arms=places[log.arms])


def _common_schema(files: dict[TableSource, Trial]) -> Schema:
    """Returns a schema with the categories of both files."""
    names, codes = next(iter(files.values())).schema.names, {}
    for at, name in enumerate(names):
        if not (with_text := [path for path, rows in files.items() if name in rows.schema.codes]):
            continue
        for path, rows in files.items():
            if path not in with_text and not np.isnan(rows.features[:, at]).all():
                message = (
                    f"{name} has text in {with_text[0]} and numbers in {path}. "
                    "Write it alike in both, or name it in --categorical."
                )
                raise InvalidInput("BAD_FEATURE", message)
        categories = sorted(
            {category for path in with_text for category in files[path].schema.codes[name]}
        )
        codes[name] = {category: code for code, category in enumerate(categories)}
    return Schema(names, codes)


def _recoded(rows: Trial, schema: Schema) -> Trial:
    features = rows.features.copy()
    for at in rows.schema.categorical:
        name, is_known = schema.names[at], ~np.isnan(features[:, at])
        old = rows.schema.codes[name]
        new = np.array(
            [schema.codes[name][category] for category in sorted(old, key=old.__getitem__)]
        )
        features[is_known, at] = new[features[is_known, at].astype(np.int64)]
    return replace(rows, schema=schema, features=features)


def _bias(log_file: TableSource, log: Trial, trial: Trial) -> str:
    top = int(doses_of(trial.arm_names).sum(axis=1).argmax())
    seeming, real = (
        rows.outcomes[rows.arms == top].mean() - rows.outcomes[rows.arms == 0].mean()
        for rows in (log, trial)
    )
    return (
        f"The log, {log_file.name}, has {len(log):,} rows. The arm {trial.arm_names[top]!r} seems "
        f"to add {seeming:z.3f} to the outcome in the log, and adds {real:z.3f} in the trial. The "
        "model is trained on both files, and evaluated on the trial alone."
    )


def _shifts(log: Trial, trial: Trial) -> list[str]:
    """Warns of features whose distributions differ so much that the log may not transfer."""
    apart = []
    for name, *columns in zip(log.schema.names, log.features.T, trial.features.T, strict=True):
        filled = (np.nan_to_num(column, nan=-np.inf) for column in columns)
        if stats.ks_2samp(*filled, method="asymp").statistic > FAR_APART:
            apart.append(name)
    warning = (
        f"Warning: the two files differ widely in {', '.join(apart)}. Compute features alike for "
        "both: give `shunlu subsidy features` the same --history."
    )
    return [warning] if apart else []
