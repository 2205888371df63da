import json

import pytest

from experiments import quickstart

pytestmark = pytest.mark.slow


def test_both_methods_learn_the_digits_and_share_a_report(tmp_path, capsys):
    quickstart.main(["--out", str(tmp_path), "--set", "steps=150"])
    printed, report = capsys.readouterr().out, (tmp_path / "report.html").read_text()
    for method in ("baseline", "dbt"):
        accuracy = json.loads((tmp_path / method / "results.json").read_text())["metrics"][
            "test/top1_accuracy"
        ]
        assert accuracy > 0.5
        assert f"{method:<8} test/top1_accuracy {accuracy:.4f}" in printed
        assert f"<td>{100 * accuracy:.2f}</td>" in report
    assert printed.endswith(f"report: {tmp_path / 'report.html'}\n")
