"""The one HTML report: a single file, which needs no network."""

import io
import warnings
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

import matplotlib
import msgspec
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import LogFormatter

from shunlu.errors import InvalidInput
from shunlu.learning.bootstrap import Estimate

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; background: white;
       max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
.verdict { font-size: 1.15rem; font-weight: 600 }
h2 { margin-top: 2.5rem }
.table { overflow-x: auto; margin: 1rem 0 }
table { border-collapse: collapse; font-size: 0.9rem; font-variant-numeric: tabular-nums }
th, td { padding: 0.35rem 0.7rem; border-bottom: 1px solid #d8dde4; text-align: left }
th { border-bottom: 2px solid #1c2430; vertical-align: bottom }
figure { margin: 1.5rem 0 }
svg { max-width: 100%; height: auto }
iframe { width: 100%; height: 42rem; border: 1px solid #d8dde4 }
figcaption { color: #566070; font-size: 0.9rem }
"""


class Report:
    """Its parts appear in the order in which they are added. Text is never read as markup."""

    def __init__(self, title: str, verdict: str) -> None:
        """`verdict` is two sentences: what was found, and what the reader should do about it."""
        self._title = title
        self._parts = [_element("h1", title), f'<p class="verdict">{escape(verdict)}</p>']

    def heading(self, text: str) -> None:
        self._parts.append(_element("h2", text))

    def text(self, *paragraphs: str) -> None:
        self._parts += [_element("p", paragraph) for paragraph in paragraphs]

    def table(self, rows: Iterable[Sequence[str]]) -> None:
        """The first row is the header."""
        header, *body = rows
        lines = "\n".join([_row("th", header), *(_row("td", row) for row in body)])
        self._parts.append(f'<div class="table"><table>\n{lines}\n</table></div>')

    def figure(self, figure: Figure, caption: str) -> None:
        self._parts.append(f"<figure>{_svg(figure)}{_element('figcaption', caption)}</figure>")

    def frame(self, page: str, caption: str) -> None:
        """Embeds a whole HTML page, such as a map. Only such a page may have scripts."""
        frame = (
            f'<iframe sandbox="allow-scripts" title="{escape(caption)}" srcdoc="{escape(page)}">'
        )
        self._parts.append(f"<figure>{frame}</iframe>{_element('figcaption', caption)}</figure>")

    def save(self, folder: Path, figures: object) -> None:
        """Writes report.html for people, and `figures` as report.json for programs."""
        self.write(folder / "report.html", figures)

    def write(self, path: Path, figures: object = None) -> None:
        """Any figures go beside the page, in a .json file of the same name."""
        page = [
            '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            _element("title", self._title),
            f"<style>{_STYLE}</style>",
            *self._parts,
            "</html>\n",
        ]
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("\n".join(page), encoding="utf-8", errors="replace")
            if figures is not None:
                encoded = msgspec.json.encode(figures, enc_hook=lambda array: array.tolist())
                path.with_suffix(".json").write_bytes(msgspec.json.format(encoded) + b"\n")
        except OSError as error:
            message = f"{path} cannot be written: {error.strerror}."
            raise InvalidInput("BAD_FILE", message) from error


def interval_plot(
    labels: Sequence[str],
    estimates: Sequence[Estimate],
    axis_label: str,
    reference: float | None = None,
) -> Figure:
    """Draws a dot and a bar for each label, from the top, and a dashed line at `reference`."""
    figure = Figure(figsize=(7, 0.9 + 0.35 * len(labels)), layout="constrained")
    axes = figure.subplots()
    rows = range(len(labels))
    axes.hlines(rows, [e.low for e in estimates], [e.high for e in estimates], linewidth=2)
    axes.plot([e.value for e in estimates], rows, "o")
    if reference is not None:
        axes.axvline(reference, color="grey", linestyle="--", linewidth=1)
    axes.set_yticks(rows, labels)
    axes.set_ylim(max(len(labels), 1) - 0.5, -0.5)
    axes.set_xlabel(axis_label)
    axes.grid(axis="x", alpha=0.3)
    return figure


def _element(tag: str, text: str) -> str:
    return f"<{tag}>{escape(text)}</{tag}>"


def _row(tag: str, cells: Sequence[str]) -> str:
    return f"<tr>{''.join(_element(tag, cell) for cell in cells)}</tr>"


def _svg(figure: Figure) -> str:
    _forbid_mathtext(figure)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    drawing = io.StringIO()
    with (
        matplotlib.rc_context(
            {"svg.fonttype": "none", "svg.hashsalt": "shunlu", "text.parse_math": False}
        ),
        warnings.catch_warnings(),
    ):
        # The browser draws the text, so it is no matter that matplotlib's font lacks Chinese.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(drawing, format="svg", metadata=no_metadata)
    return "<svg" + drawing.getvalue().partition("<svg")[2]


def _forbid_mathtext(figure: Figure) -> None:
    """Turns off math text, in which the label "$5 off $20" is set as a formula."""
    for text in figure.findobj(Text):
        text.set_parse_math(False)
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            if axis.get_scale() in ("log", "symlog"):  # Their own tick labels are formulas.
                axis.set_major_formatter("{x:,.10g}")
                axis.set_minor_formatter(LogFormatter())
