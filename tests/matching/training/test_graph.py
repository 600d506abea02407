import numpy as np

from shunlu.matching.ranking.learned import GraphChannel
from shunlu.models.repository import Repository
from tests.cli.run import shunlu
from tests.matching.training.tables_of_logs import imported, shown


def rides(**measures):
    """Drivers 0 to 9 take orders of 0 to 4 price steps, and the others of 10 to 14."""
    steps = np.random.default_rng(0).integers(5, size=(20, 10)) + 10 * (np.arange(20)[:, None] > 9)
    return [
        shown(f"{driver}-{n}", n, completed=1, driver_id=driver, price_minor=500 * step, **measures)
        for (driver, n), step in np.ndenumerate(steps)
    ]


def test_a_drivers_embedding_is_nearest_to_the_types_that_similar_drivers_take(tmp_path):
    imported(tmp_path, rides(approach_m=0))
    assert not shunlu("recall", "build", tmp_path / "logs", "--models", tmp_path / "models").error
    version = Repository(tmp_path / "models").load("graph", 1)
    steps = version.arrays["codes"] // 10**9
    for driver, liked in (("3", range(5)), ("17", range(10, 15))):
        similarity = version.arrays["embeddings"] @ GraphChannel(version).user_embedding(driver)
        assert set(steps[np.argsort(-similarity)[:5]]) == set(liked)


def test_orders_of_no_known_type_make_no_graph(tmp_path):
    imported(tmp_path, rides())
    ran = shunlu("recall", "build", tmp_path / "logs", "--models", tmp_path / "models")
    assert "approach_m" in ran.out
    assert "too little" in ran.error
