"""Click and conversion probabilities over all impressions. See docs/funnels.md."""

from collections.abc import Sequence
from functools import partial
from typing import Unpack

from shunlu.api.destination import Destination
from shunlu.api.results import ModelLike, TableResult, TrainedModel, version_of
from shunlu.api.run import Options, PathName, Run, TableLike, check_seed, names_of, source_of


def train_funnel(
    data: TableLike,
    *,
    features: Sequence[str],
    click: Sequence[str] = "click",
    micro: Sequence[str] = (),
    deciding: Sequence[str] = (),
    buy: Sequence[str] = "buy",
    categorical: Sequence[str] = (),
    time: str | None = None,
    group: str | None = None,
    item: str | None = None,
    kind: Sequence[str] = (),
    seed: int = 0,
    out: PathName | None = None,
    **options: Unpack[Options],
) -> TrainedModel:
    """Trains a clicks-only model, ESMM, ESM² and HM³ on impressions, and returns the best.

    `features` are columns that were known before the impression. `click`, `micro`, `deciding` and
    `buy` list each step's actions, as "COLUMN" or "COLUMN=VALUE". The rows are split by the column
    `time`, and those of one `group` stay together. `kind` limits the models that are compared.
    """
    from shunlu.funnel.kinds import choose_kinds
    from shunlu.funnel.reading import FunnelColumns, read_impressions
    from shunlu.learning.deep import require_torch

    run = Run(**options)
    to, source = Destination(run, out), source_of(data, "data")
    check_seed(seed)
    require_torch("a funnel")
    steps = {"click": click, "micro": micro, "deciding": deciding, "buy": buy}
    roles = FunnelColumns(
        actions={step: names for step, listed in steps.items() if (names := names_of(listed))},
        features=names_of(features),
        categorical=names_of(categorical),
        group=group,
        item=item,
        time=time,
        reading=run.reading(),
    )
    impressions = read_impressions(source, roles)
    kinds = choose_kinds(impressions.funnel, names_of(kind))
    run.say_lines(impressions.notes)

    # These imports come last, so that a fault in the file is reported without the wait for torch.
    from shunlu.funnel import report
    from shunlu.funnel.comparison import compare
    from shunlu.learning.importance import importance_line

    run.say_table(report.sets_table(impressions))
    with run.progress("Training", len(kinds)) as advance:
        found = compare(impressions, kinds, seed, advance)
    run.say("\nPurchases over all impressions of the test set, with 95% confidence intervals:")
    run.say_table(report.models_table(found))
    run.say_lines([importance_line(found.importance), report.verdict(found)])
    title = f"Conversion in {source.name}"
    write_reports = partial(report.write_reports, impressions, found, title)
    to.save(found.artifact, write_reports)
    return TrainedModel(run, found.artifact, write_reports)


def score_funnel(
    data: TableLike,
    model: ModelLike,
    *,
    out: PathName | None = None,
    skip_checks: bool = False,
    **options: Unpack[Options],
) -> TableResult:
    """Adds `p_<step>` to each row: the probability of that step, if the row is shown.

    It stops if a feature is absent, mostly blank or far out of range, unless `skip_checks` is set.
    """
    from shunlu.funnel.model import KIND, score_table

    run = Run(**options)
    file, version = run.output(out), version_of(model, KIND)
    reading = run.reading(remembered=version.manifest.columns)
    source = source_of(data, "data")
    notes, count, added = score_table(version, source, reading, file, skip_checks=skip_checks)
    done = f"Wrote {count:,} rows to {out}" if out else f"Scored {count:,} rows"
    run.say_lines([*notes, f"{done}, with {', '.join(added)}."])
    return TableResult(run, file)
