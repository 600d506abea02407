"""The protos as another language's programmer meets them."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.cli.run import shunlu
from tests.high_street import TOWN
from tests.rpc.backend import serving

ROOT = Path(__file__).parents[2]
NODE = ROOT / "tests/node"


def needs(program):
    reason = f"{program} is not on PATH; `make test` installs it"
    return pytest.mark.skipif(not shutil.which(program), reason=reason)


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def protos_in(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*.proto")}


def test_the_package_hands_out_every_proto(tmp_path):
    assert not shunlu("protos", "--out", tmp_path).error
    assert Path("shunlu/v1/matching.proto") in protos_in(tmp_path)
    assert protos_in(tmp_path) == protos_in(ROOT / "proto")


def test_no_field_has_an_option_that_protoc_3_21_lacks():
    # FieldOptions in descriptor.proto of 3.21, the release that Debian 12 has.
    known = {"ctype", "packed", "jstype", "lazy", "unverified_lazy", "deprecated", "weak"}
    text = re.sub(r"//.*", "", b"".join(protos_in(ROOT / "proto").values()).decode())
    used = re.findall(r"(\w+)\s*=", " ".join(re.findall(r"\[(.*?)\]", text, re.S)))
    assert set(used) <= known | {"json_name"}


@pytest.mark.skipif(not shutil.which("protoc"), reason="protoc is not on PATH")
def test_the_systems_protoc_compiles_the_protos(tmp_path):
    shunlu("protos", "--out", tmp_path / "proto")
    run("sh", "-c", "protoc -Iproto --java_out=. proto/shunlu/v1/*.proto", cwd=tmp_path)
    assert (tmp_path / "shunlu/v1/Order.java").is_file()


@needs("buf")
def test_the_protos_pass_bufs_standard_rules():
    assert run("buf", "lint", cwd=ROOT) == ""


@needs("buf")
@needs("node")
@pytest.mark.skipif(not (NODE / "node_modules").is_dir(), reason="`make tools` has not run npm")
def test_a_generated_node_client_stores_and_matches(tmp_path):
    for name in ("package.json", "buf.gen.yaml", "client.js"):
        shutil.copy(NODE / name, tmp_path)
    (tmp_path / "node_modules").symlink_to(NODE / "node_modules")
    shunlu("protos", "--out", tmp_path / "proto")
    run("buf", "generate", "proto", cwd=tmp_path)
    letters = {"origin": "a", "pickup": "f", "dropoff": "d", "destination": "e"}
    places = {key: {"lat": TOWN.at(at).lat, "lng": TOWN.at(at).lng} for key, at in letters.items()}

    with serving("--roads", TOWN.folder, "--state", tmp_path / "state") as backend:
        printed = run("node", "client.js", backend.server.address, json.dumps(places), cwd=tmp_path)
    seen = json.loads(printed)

    # The detour is two edges and two turns, and the pickup three edges and a turn away.
    (match,) = seen["matches"]
    assert match == pytest.approx(
        {"orderId": "顺路-1", "detourS": 207.5, "pickupAfterS": 303.75}, abs=1
    )
    assert seen["version"] == str(2**53 + 1)
    assert seen["refusal"] == {"code": "InvalidArgument", "details": ["google.rpc.ErrorInfo"]}
