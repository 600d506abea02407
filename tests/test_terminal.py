import pytest

from shunlu.terminal import echo, print_table
from tests.cli.run import shunlu


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\x1b[2J\x07", r"\x1b[2J\x07"),
        ("good\rbad\x08\x7f", r"good\rbad\x08\x7f"),
        ("\x9b2J", r"\x9b2J"),
        ("\u202eabc", r"\u202eabc"),
        ("顺路\u3000é\n→ 2", "顺路\u3000é\n→ 2"),
    ],
)
def test_control_characters_are_spelled_out(capsys, text, shown):
    echo(text)
    assert capsys.readouterr().out == f"{shown}\n"


def test_a_cell_stays_in_its_row_and_its_column(capsys):
    print_table([["a\nb", "1"], ["c", "2"]])
    assert capsys.readouterr().out.splitlines() == [r"a\nb  1", "c     2"]


def test_an_error_is_escaped_too(tmp_path):
    error = shunlu("roads", "build", tmp_path / "\x1b[2J.osm", "--out", tmp_path / "roads").error
    assert r"\x1b[2J.osm" in error
    assert "\x1b" not in error
