from types import SimpleNamespace

import numpy as np
import pytest

from dbt_tf.faces.pairs import read_pair_list
from dbt_tf.utils.errors import InputError

PHOTOS = SimpleNamespace(root="lfw", paths=[f"P{p}/P{p}_{n:04d}.jpg" for p in range(10) for n in (1, 12)])
SAME = [(2 * p, 2 * p + 1) for p in range(10)]
DIFFERENT = [(2 * p, (2 * p + 3) % 20) for p in range(10)]
LFW = ["10\t1"] + [line for p in range(10) for line in (f"P{p}\t1\t12", f"P{p}\t1\tP{(p + 1) % 10}\t12")]
SORTED = [(pair, label) for label, pairs in ((1, SAME), (0, DIFFERENT)) for pair in pairs]
CPLFW = ["name same_person"] + [f"{PHOTOS.paths[i][3:]} {label}" for pair, label in SORTED for i in pair]
PATHS = [f"{PHOTOS.paths[a]},{PHOTOS.paths[b]},{label}" for (a, b), label in SORTED]


def read(lines, folder):
    (folder / "pairs.txt").write_text("\n".join(lines))
    return read_pair_list(folder / "pairs.txt", PHOTOS)


@pytest.mark.parametrize("lines", [LFW, LFW[1:], CPLFW, PATHS])
def test_every_form_gives_ten_mixed_folds(lines, tmp_path):
    pairs = read(lines, tmp_path)
    assert pairs.pairs.tolist() == [list(pair) for both in zip(SAME, DIFFERENT, strict=True) for pair in both]
    assert pairs.same.tolist() == [True, False] * 10


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (LFW[:-2], "announces 20 pairs, but the file has 18"),
        ([*LFW[:3], "P1 1 3"], "line 4: P1_0003 is not in lfw"),
        ([*LFW, "P1_0001.jpg 1"], "line 22: names one photo"),
        (CPLFW[:-1], "has no second line"),
        (CPLFW[2:-1], "its label is not that of"),
        (PATHS[:12], "10 same and 2 different"),
        (LFW[:1], "the file has 0"),
    ],
)
def test_a_broken_list_is_named(lines, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(lines, tmp_path)


@pytest.mark.parametrize("name", ["lfw_pairs.txt", "cplfw_pairs.txt"])
def test_the_published_lists(samples, name):
    path = samples / "protocols" / name
    rows = [line.split() for line in path.read_text().splitlines()[1:]]
    if name == "lfw_pairs.txt":
        files = {
            f"{row[0 if len(row) == 3 or at == 1 else 2]}_{int(row[at]):04d}.jpg"
            for row in rows
            for at in (1, -1)
        }
    else:
        files = {row[0] for row in rows}
    paths = sorted(files)
    pairs = read_pair_list(path, SimpleNamespace(root="", paths=paths))
    assert pairs.same.tolist() == ([True] * 300 + [False] * 300) * 10
    people = np.array([file.rpartition("_")[0] for file in paths])[pairs.pairs]
    assert ((people[:, 0] == people[:, 1]) == pairs.same).mean() > 0.999
