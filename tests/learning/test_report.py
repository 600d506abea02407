from html.parser import HTMLParser

import pytest
from matplotlib.figure import Figure

from shunlu.errors import InvalidInput
from shunlu.learning.bootstrap import Estimate
from shunlu.learning.report import Report, interval_plot


class Page(HTMLParser):
    def __init__(self, report, folder):
        super().__init__()
        self.tags, self.texts, self.links = [], [], []
        report.write(folder / "new" / "report.html")
        self.feed((folder / "new" / "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("text", ["<b>fish & chips</b>", "$5 off $20", r"$\nonsense{$", "美食"])
def test_text_stays_text_wherever_it_is_put(text, tmp_path):
    report = Report(text, "A verdict.")
    report.heading(text)
    report.text(text)
    report.table([[text], *iter([[text]])])
    report.figure(interval_plot(["a", text], [Estimate(1, 0, 2)] * 2, text), text)
    page = Page(report, tmp_path)
    # The title twice, heading, paragraph, two cells, a tick, the axis and the caption.
    assert page.texts.count(text) == 9
    assert "b" not in page.tags
    assert all(link.startswith("#") for link in page.links)


def test_a_logarithmic_axis_has_plain_numbers(tmp_path):
    figure = Figure()
    figure.subplots().semilogy([1, 10_000])
    report = Report("Plot", "A verdict.")
    report.figure(figure, "")
    assert "1,000" in Page(report, tmp_path).texts


def test_an_interval_is_drawn_where_it_lies_even_beside_its_value():
    (axes,) = interval_plot(["a", "b"], [Estimate(2, 1, 4), Estimate(5, 6, 7)], "x", 3).axes
    dots, reference = axes.lines
    assert [bar.tolist() for bar in axes.collections[0].get_segments()] == [
        [[1, 0], [4, 0]],
        [[6, 1], [7, 1]],
    ]
    assert list(dots.get_xdata()) == [2, 5]
    assert list(reference.get_xdata()) == [3, 3]


def test_a_path_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(InvalidInput, match="cannot be written: Is a directory"):
        Report("Title", "A verdict.").write(tmp_path)
