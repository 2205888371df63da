from pathlib import Path

import nbclient
import nbformat
import pytest

pytestmark = pytest.mark.exhaustive  # .ci/colab runs it

CHECKS = """
assert min(plain_accuracy, dbt_accuracy) > 0.85
assert scores["inside/accepted"] > 0.9 and scores["outside/accepted"] < 0.1
assert accepted.mean() > 0.9 and served_accuracy >= dbt_accuracy
assert np.mean(stopped_at != "") > 0.5
"""


def test_the_notebook_runs_and_shows_what_it_says(tmp_path):
    notebook = nbformat.read(Path(__file__).parents[1] / "docs/keras_to_export.ipynb", as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(CHECKS))
    nbclient.execute(notebook, cwd=tmp_path)
    assert "the ONNX file accepts" in notebook.cells[-2].outputs[-1].text
