from pathlib import Path

import nbformat
from nbclient import NotebookClient


def test_the_notebook_goes_from_a_table_to_a_served_model(tmp_path):
    notebook = nbformat.read(Path(__file__).parents[1] / "examples/own_model.ipynb", 4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert outputs[-1].text == "one_off/1 answered as LightGBM does.\n"
    pages = (output.data.get("text/html", "") for output in outputs if "data" in output)
    assert any(page.startswith("<iframe") and "Feature importance" in page for page in pages)
