"""A user's table, with blanks and categories, and how a server would score it."""

import numpy as np
import pandas as pd

from shunlu.learning.importing.reading import read_content
from shunlu.learning.importing.source import ModelSource
from shunlu.models.runtime import Model


def riders(count=1500, seed=0):
    """Returns the features, and an amount that depends on each of them and on their blanks."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "rating": random.uniform(2, 5, count).round(1),
            "tier": pd.Categorical(random.choice(["Gold", "silver", "new", None], count)),
            "spend": random.lognormal(3, 1, count).round(2),
            "zone": pd.Categorical(random.choice([3, 7, 40, 300], count)),
            "trips": random.poisson(2, count),
        }
    )
    table.loc[random.random(count) < 0.3, "spend"] = np.nan
    amount = (
        table.rating
        + 1.5 * (table.tier == "Gold")
        - table.tier.isna()
        + np.log(table.spend).fillna(5) / 2
        + table.zone.isin([7, 300])
        + 0.3 * table.trips
        + random.normal(0, 0.3, count)
    )
    return table, amount.to_numpy()


def texts(table):
    return {name: ["" if pd.isna(v) else str(v) for v in table[name]] for name in table}


def read_with_table(file, table, features=()):
    source = ModelSource(file.name, file.parent, features, read_cells=lambda _: texts(table))
    return read_content(file.read_bytes(), source)


def served(model, table):
    """Scores the table as a server would: from text, through the schema and ONNX Runtime."""
    cells = dict(zip(model.schema.names, texts(table).values(), strict=True))
    session = Model("imported", model.graph.SerializeToString(), model.schema.names)
    return session.score(model.schema.encode(cells).values)


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, np.ravel(theirs), rtol=1e-5, atol=1e-5)
