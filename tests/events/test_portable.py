import pickle
import shutil

from shunlu.events.portable import PortableLogs
from tests.matching.training.tables_of_logs import choices, imported


def test_logs_travel_without_their_folder(tmp_path):
    home = tmp_path / "a [b]"
    home.mkdir()
    imported(home, choices(10))
    sent = pickle.dumps(PortableLogs(home / "logs", complete=True))
    shutil.rmtree(home)
    logs = pickle.loads(sent)
    # Ten requests of four orders, one of which is accepted.
    assert logs.one("SELECT [count(), sum(accepted::INT)] FROM outcomes") == [40, 10]
    assert (logs.folder, logs.end_s) == (home / "logs", float("inf"))
