"""Fuzzes one of `readers.READERS` with Atheris, whose flags follow the name.

PYTHONPATH=tests/support python tests/opt_in/fuzz.py rec -max_total_time=20 -timeout=5 -rss_limit_mb=2048
"""

import contextlib
import io
import sys
import tempfile
from pathlib import Path

import atheris

from dbt_tf.utils.environment import start_tensorflow

start_tensorflow()
with atheris.instrument_imports(include=["dbt_tf"], enable_loader_override=False):
    from readers import READERS, refusal

with tempfile.TemporaryDirectory() as folder:
    (root := Path(folder, "data")).mkdir()
    (corpus := Path(folder, "corpus")).mkdir()
    path, read = READERS[sys.argv.pop(1)](root)
    (corpus / "sound").write_bytes(path.read_bytes())

    def attempt(content):
        with contextlib.redirect_stderr(io.StringIO()):
            refusal(path, read, content)

    atheris.Setup([*sys.argv, str(corpus)], attempt)
    atheris.Fuzz()
