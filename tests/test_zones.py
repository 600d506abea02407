import os
import pickle
import re
import subprocess
import sys
from datetime import datetime, timedelta
from importlib.resources import files
from pathlib import Path

import pytest

from shunlu.errors import InvalidInput
from shunlu.zones import time_zone


def test_the_hosts_zone_files_are_not_read(tmp_path):
    # On this host, Shanghai keeps the time of UTC.
    (tmp_path / "Asia").mkdir()
    (tmp_path / "Asia/Shanghai").write_bytes((files("tzdata") / "zoneinfo/UTC").read_bytes())
    code = """
from datetime import datetime
from zoneinfo import ZoneInfo
from shunlu.zones import time_zone
for zone in ZoneInfo("Asia/Shanghai"), time_zone("Asia/Shanghai"):
    print(datetime.fromtimestamp(0, zone).hour)
"""
    env = os.environ | {"PYTHONTZPATH": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", code], env=env).split() == [b"0", b"8"]


def test_no_module_asks_the_host_for_a_zone():
    sources = (Path(__file__).parents[1] / "server").rglob("*.py")
    asking = [file.name for file in sources if re.search(r"[^`]ZoneInfo\(", file.read_text())]
    assert asking == []


def test_a_zone_can_be_sent_to_another_process():
    zone = pickle.loads(pickle.dumps(time_zone("Europe/Berlin")))
    assert zone.key == "Europe/Berlin"
    assert datetime(2027, 7, 1, tzinfo=zone).utcoffset() == timedelta(hours=2)


@pytest.mark.parametrize("name", ["", "Europe", "localtime", "zone.tab", "../zones", "Mars/Base"])
def test_what_names_no_zone_is_refused(name):
    with pytest.raises(InvalidInput, match="is not a time zone"):
        time_zone(name)
