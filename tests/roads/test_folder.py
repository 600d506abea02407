import json
import os
import shutil
from pathlib import Path

import pytest

from shunlu.errors import InvalidInput
from shunlu.folders import staged_files, staged_folder
from shunlu.roads.build import build_roads, index_streets
from shunlu.roads.network import Roads
from tests.towns import draw, rebuilt

# Written by the first release from `town`. It is never built again: later releases must open it.
FORMAT_1 = Path(__file__).with_name("format_1")


def drawn_town():
    picture = """
        a--b--c
           |  |
        d--e--f
    """
    return draw(
        picture,
        ways={"ab": {}, "bcfe": {"oneway": "yes"}, "be": {}, "de": {}},
        nodes={"c": {"highway": "traffic_signals"}},
        restrictions=[("ab", ["be"], "de", {"restriction": "no_u_turn"})],
    )


@pytest.fixture(scope="module")
def town():
    return drawn_town()


@pytest.fixture
def folder(town, tmp_path):
    return shutil.copytree(town.folder, tmp_path / "roads")


def test_a_folder_of_format_1_routes_and_can_be_calibrated(town):
    old = rebuilt(town, FORMAT_1)
    assert json.loads((FORMAT_1 / "manifest.json").read_text())["format_version"] == 1
    indexed_again = index_streets(old.roads.streets, old.roads.traffic, old.roads.manifest)
    for roads in (old.roads, indexed_again):
        a, d = (roads.snap(town.at(name), "place") for name in "ad")
        # There by c: five edges, a signal, two junctions straight on. Back: three edges, two turns.
        table = roads.map.table([a, d], [a, d])[:, :2].ravel()
        assert table == pytest.approx([0, 0, 52.022, 500, 37.5, 300, 0, 0], abs=0.02)
        assert roads.cost(a, d, "place").duration_s == pytest.approx(52.022, abs=0.02)
        assert len(roads.line([a, d], 1)) == 4


def refusal(folder):
    with pytest.raises(InvalidInput) as caught:
        Roads.load(folder)
    assert caught.value.reason == "BAD_ROADS"
    return str(caught.value)


@pytest.mark.parametrize("name", ["manifest.json", "map.shortcuts.npy", "streets.lat_lng.npy"])
@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda data: b"", id="emptied"),
        pytest.param(lambda data: data[:-9], id="cut short"),
        pytest.param(lambda data: data[:-1] + bytes([data[-1] ^ 1]), id="one bit"),
        pytest.param(lambda data: data.replace(b"}", b" ", 1), id="in the header"),
    ],
)
def test_a_damaged_file_is_named(folder, name, damage):
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    assert f"{name} is damaged" in refusal(folder)


def test_a_missing_file_is_named(folder):
    (folder / "map.turns.npy").unlink()
    assert "map.turns.npy" in refusal(folder)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"format_version": 3, "hour_factors": "anything"}, "format 3, which needs a newer shunlu"),
        ({"checksums": {}}, "does not list every array"),
        ({"hour_factors": [1.0] * 24}, "hour_factors"),
        ({"hour_factors": [0.0] * 168}, "hour_factors"),
        ({"hour_factors": [1e300] * 168}, "hour_factors"),
        ({"checksums": {"../elsewhere": "0"}}, "a file that is not ours"),
    ],
)
def test_a_manifest_that_cannot_be_used(folder, changes, words):
    manifest = folder / "manifest.json"
    fields = json.loads(manifest.read_text())
    del fields["checksum"]
    manifest.write_text(json.dumps(fields | changes))
    assert words in refusal(folder)


def test_a_manifest_may_be_laid_out_anew_but_not_changed(folder):
    manifest = folder / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()), sort_keys=True))
    assert Roads.load(folder).manifest.hour_factors == [1.0] * 168
    manifest.write_text(manifest.read_text().replace("1.0", "9.0", 1))
    assert "manifest.json is damaged (its checksum is wrong" in refusal(folder)


def test_what_is_no_roads_folder(town, tmp_path):
    for path in (tmp_path, tmp_path / "absent", town.osm_file):
        assert "not a roads folder" in refusal(path)


@pytest.mark.parametrize(
    "name", ["mine", "mine/notes.txt", "mine/manifest.json", "roads/notes.txt"]
)
def test_a_users_file_is_never_overwritten(town, folder, name):
    theirs = folder.parent / name
    theirs.parent.mkdir(exist_ok=True)
    theirs.write_text("{}")
    with pytest.raises(InvalidInput) as caught:
        build_roads(town.osm_file, folder.parent / name.partition("/")[0])
    assert caught.value.reason == "BAD_OUTPUT"
    assert theirs.read_text() == "{}"


def test_building_over_a_folder_leaves_its_reader_undisturbed(town, folder):
    reader = rebuilt(town, folder)
    faster = draw("\n        a--b", ways={"ab": {"maxspeed": "90"}})
    build_roads(faster.osm_file, folder, free_flow=True)
    assert reader.route("a", "b").duration_s == pytest.approx(10, abs=0.01)
    assert rebuilt(town, folder).route("a", "b").duration_s == pytest.approx(5, abs=0.01)
    assert [path.name for path in folder.parent.iterdir()] == ["roads"]


def test_a_bind_mount_of_the_folder_shows_a_new_map(town, folder):
    (folder / "map.of_another_release.npy").touch()
    (folder / ".staging-of-a-killed-build").mkdir()
    # Like a bind mount, a descriptor holds on to the folder itself, and not to its name.
    mount = os.open(folder, os.O_RDONLY)
    try:
        build_roads(town.osm_file, folder)
        mounted = Path(f"/proc/self/fd/{mount}")
        assert Roads.load(mounted).manifest.traffic == "typical"
        assert {p.name for p in mounted.iterdir()} == {p.name for p in town.folder.iterdir()}
    finally:
        os.close(mount)


def test_the_folder_may_be_the_root_of_a_new_file_system(town, tmp_path):
    (tmp_path / "lost+found").mkdir()
    build_roads(town.osm_file, tmp_path)
    assert Roads.load(tmp_path).manifest.traffic == "typical"
    assert (tmp_path / "lost+found").is_dir()


def test_a_damaged_folder_can_be_built_again(town, folder):
    (folder / "manifest.json").write_text("")
    build_roads(town.osm_file, folder)
    assert Roads.load(folder).manifest.traffic == "typical"


@pytest.mark.parametrize("fail", [lambda staged: (staged / "no/such").touch(), Path.rmdir])
@pytest.mark.parametrize("staging", [staged_folder, staged_files])
def test_a_failure_in_writing_or_swapping_keeps_the_old_folder(town, folder, staging, fail):
    with pytest.raises(FileNotFoundError), staging(folder) as staged:
        fail(staged)
    assert rebuilt(town, folder).route("a", "b").duration_s == pytest.approx(10, abs=0.01)
    assert [path.name for path in folder.parent.iterdir()] == ["roads"]
