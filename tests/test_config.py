from pathlib import Path

import pytest

from shunlu.config import load_settings
from shunlu.errors import InvalidInput
from shunlu.settings import Settings


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load(toml="", env=None, **flags):
        (tmp_path / "shunlu.toml").write_text(toml, encoding="utf-8")
        for name, value in (env or {}).items():
            monkeypatch.setenv(f"SHUNLU_{name}", value)
        return load_settings(Settings, tmp_path / "shunlu.toml", flags)

    return load


def test_a_flag_beats_a_variable_which_beats_the_file(load):
    settings = load(
        "port = 1\nhttp_port = 1\ndrain_s = 1",
        {"PORT": "2", "HTTP_PORT": "2"},
        port=0,
        drain_s=None,
    )
    assert (settings.port, settings.http_port, settings.drain_s) == (0, 2, 1)


def test_sections_merge_key_by_key_and_keep_their_own_defaults(load):
    toml = "[matching]\ndwell_s = 30\n[matching.cross_city]\nmax_wait_s = 1\nmin_ride_m = 1"
    matching = load(toml, {"MATCHING__CROSS_CITY__MAX_WAIT_S": "2"}).matching
    scene = matching.cross_city
    assert (matching.dwell_s, scene.max_wait_s, scene.min_ride_m, scene.window_s) == (
        30,
        2,
        1,
        7200,
    )


def test_an_empty_variable_is_unset(load):
    settings = load('state = "kept"', {"STATE": "", "HTTP_PORT": ""})
    assert (settings.state, settings.http_port) == (Path("kept"), None)


def test_a_file_from_windows(load):
    assert load("\ufeffport = 7\r\n").port == 7


@pytest.mark.parametrize(
    ("toml", "env", "message"),
    [
        ("prot = 1", {}, "prot: there is no such setting"),
        ("[matching.nearby]\nradius = 1", {}, "matching.nearby.radius: there is no such setting"),
        ("", {"PROT": "1"}, "SHUNLU_PROT: there is no such setting"),
        ("", {"PORT__NUMBER": "1"}, "SHUNLU_PORT__NUMBER: there is no such setting"),
        ("", {"MATCHING__DWELL": "1"}, "SHUNLU_MATCHING__DWELL: there is no such setting"),
        ("", {"MATCHING_DWELL_S": "1"}, "SHUNLU_MATCHING_DWELL_S: there is no such setting"),
        ("port = 70000", {}, "port: .* 65535"),
        ("", {"DATUM": "mars"}, "datum: .*gcj02"),
        ("[matching]\ndwell_s = nan", {}, "matching.dwell_s: .* finite"),
        ("[matching.nearby]\nmin_ride_m = 1e6", {}, "matching.nearby: min_ride_m is above"),
        ("[access]\ntls_cert = 'absent.pem'", {}, "access.tls_cert: .* file"),
        ("[access]\nadmin_names = ['ops']", {}, "admin_names needs client_ca"),
        ("port =", {}, r"shunlu.toml cannot be read: .*(line 1|end of document)"),
    ],
)
def test_a_bad_setting_is_named(load, toml, env, message):
    with pytest.raises(InvalidInput, match=message):
        load(toml, env)


@pytest.mark.parametrize(
    "value", ['["hunter2"]', '["hunter2 hunter2 hunter2"]', "hunter2-hunter2-hunter2", '"hunter2"']
)
def test_a_bad_token_is_not_quoted(load, value):
    with pytest.raises(InvalidInput, match="access") as raised:
        load(env={"ACCESS__BACKEND_TOKENS": value})
    assert "hunter2" not in str(raised.value)
