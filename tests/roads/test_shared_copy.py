import json
import shutil

import pytest

from shunlu.roads.folder import FORMAT_VERSION, read_folder
from shunlu.roads.network import Roads
from shunlu.roads.shared_copy import SharedCopy
from tests.roads.test_folder import FORMAT_1


@pytest.fixture
def shared(tmp_path):
    """Holds the copy of format 1 that the first release left."""
    shutil.copytree(FORMAT_1, tmp_path / "roads-in-use/old")
    (tmp_path / "roads-in-use/current").symlink_to("old")
    return SharedCopy(tmp_path)


def test_a_copy_of_format_1_is_migrated_once(shared):
    shared.renew_if_changed(FORMAT_1)
    migrated = shared.current()
    assert read_folder(migrated)[0].format_version == FORMAT_VERSION
    shared.renew_if_changed(FORMAT_1)
    assert shared.current() == migrated


def test_edited_hour_factors_of_format_1_reach_the_copy(shared, tmp_path):
    source = shutil.copytree(FORMAT_1, tmp_path / "roads")
    shared.renew_if_changed(source)
    manifest = json.loads((source / "manifest.json").read_text()) | {"hour_factors": [3] * 168}
    manifest.pop("checksum", None)
    (source / "manifest.json").write_text(json.dumps(manifest))
    shared.renew_if_changed(source)
    assert Roads.load(shared.current()).drive_s(0, 100) == 300
