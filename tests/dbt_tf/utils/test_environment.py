import ctypes
import sys

from dbt_tf.utils.environment import load_nvrtc


def test_nvrtc_is_loaded_from_where_its_wheel_puts_it(tmp_path, monkeypatch):
    (library := tmp_path / "nvidia" / "cuda_nvrtc" / "lib" / "libnvrtc.so.12").parent.mkdir(parents=True)
    library.touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "nvidia", raising=False)
    monkeypatch.setattr(ctypes, "CDLL", (loaded := []).append)
    load_nvrtc.__wrapped__()
    assert str(library) in loaded
