"""Compares a table of orders with the model's training data."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from shunlu.eta.features import OrderFeatures
from shunlu.eta.inputs import column_of
from shunlu.eta.model import EtaModel
from shunlu.models.input_checks import differences
from shunlu.tables import ReadOptions, Table

_SAMPLE_ORDERS, _MIN_MERCHANTS = 2000, 5
_SAME_DEGREES = 2e-4  # About 20 m.


def input_differences(model: EtaModel, rows: Sequence[OrderFeatures]) -> dict[str, str]:
    """Describes each input that differs from the model's training data."""
    columns = model.inputs.columns([row.order for row in rows], [row.values for row in rows])
    for name in model.inputs.optional:
        # A new merchant has no default.
        columns[name] = columns[name][~np.isnan(columns[name])]
    return _swapped_ends(model, rows) | differences(model.manifest.inputs, columns)


def absent_inputs(model: EtaModel, table: Table) -> dict[str, str]:
    columns = {name: column for name in model.manifest.inputs if (column := column_of(name))}
    theirs = ReadOptions(renames=model.manifest.columns).renames_in("deliveries")
    return {
        name: f"The column {theirs.get(column, column)} is absent."
        for name, column in columns.items()
        if not table.has(column) and name not in model.inputs.optional
    }


def _swapped_ends(model: EtaModel, rows: Sequence[OrderFeatures]) -> dict[str, str]:
    """Both ends have much the same distribution, but a merchant's pickup tends to stay put."""
    sample = (row.order for row in rows[:: 1 + len(rows) // _SAMPLE_ORDERS])
    orders = [order for order in sample if order.pickup and order.dropoff]
    if model.config.is_imported or not orders:
        return {}
    defaults = model.extract([replace(order, pickup=None) for order in orders], None)
    merchants, found = np.array([order.merchant_id for order in orders]), {}
    for axis in ("lat", "lng"):
        at = model.inputs.names.index(name := f"pickup_{axis}")
        usual = np.array([row.values[at] for row in defaults])
        ends = np.array([[getattr(end, axis) for end in (o.pickup, o.dropoff)] for o in orders])
        pickups, dropoffs = (len(set(merchants[abs(e - usual) < _SAME_DEGREES])) for e in ends.T)
        if dropoffs >= max(_MIN_MERCHANTS, 2 * pickups):
            found[name] = (
                f"{name} looks swapped with dropoff_{axis}: {dropoffs:,} merchants deliver to "
                f"where they picked up in training, and only {pickups:,} pick up there."
            )
    return found
