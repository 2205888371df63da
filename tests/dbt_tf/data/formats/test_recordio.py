import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import EACH, MAGIC, PEOPLE, chunk, face, record, write_chunks

from dbt_tf.data.examples import Labelled
from dbt_tf.data.formats import recordio
from dbt_tf.data.formats.recordio import Pack, write_pack
from dbt_tf.utils.errors import InputError


def contents(pack):
    return [(pack.labels[index], pack.read(index)) for index in range(len(pack))]


@pytest.fixture
def three(tmp_path):
    return write_chunks(tmp_path / "train.rec", {key: chunk(record(key, b"image")) for key in range(3)})


def test_the_header_and_identity_records_are_not_images(faces):
    pack = Pack(faces / "train.rec")
    np.testing.assert_array_equal(pack.labels, np.repeat(range(PEOPLE), EACH))
    np.testing.assert_array_equal(pack.decode(EACH + 2), face(1, 2).astype(np.uint8))


def test_a_header_given_byte_for_byte(tmp_path):
    header = bytes.fromhex("0a23d7ce 20000000 02000000 00000000" + "00" * 16 + "00004040 00008040")
    records = {1: record([7, 1], b"a"), 2: record([7, 0], b"bc"), 3: record([1, 3])}
    path = write_chunks(tmp_path / "train.rec", {**{k: chunk(r) for k, r in records.items()}, 0: header})
    assert contents(Pack(path)) == [(7, b"a"), (7, b"bc")]


@pytest.mark.parametrize("label", [5, [5, 1]])
def test_without_a_header_key_zero_is_an_image_even_with_a_label_array(tmp_path, label):
    path = write_chunks(tmp_path / "train.rec", {1: chunk(record(2, b"y")), 0: chunk(record(label, b"x"))})
    assert contents(Pack(path)) == [(5, b"x"), (2, b"y")]


def test_the_magic_word_is_put_back_between_parts_even_empty_ones(tmp_path):
    parts = chunk(record(4, b"head"), flag=1) + chunk(b"", flag=2) + chunk(b"tail!", flag=3)
    path = write_chunks(tmp_path / "train.rec", {0: parts, 1: chunk(record(1, b"next"))})
    assert contents(Pack(path)) == [(4, b"head" + 2 * MAGIC + b"tail!"), (1, b"next")]


images = st.lists(st.binary(min_size=1, max_size=5) | st.just(MAGIC), min_size=1, max_size=6).map(b"".join)


@given(st.lists(st.tuples(st.integers(0, 2**24), images), min_size=1, max_size=8))
def test_what_is_written_is_read_back_across_scanning_windows(tmp_path_factory, records):
    write_pack(path := tmp_path_factory.mktemp("pack") / "train.rec", records)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recordio, "_WINDOW", 100)
        assert contents(Pack(path)) == records


def test_offsets_beyond_four_gigabytes(tmp_path):
    path, far = tmp_path / "train.rec", 5 << 30
    with path.open("wb") as file:  # sparse
        file.write(chunk(record(0, b"near")))
        file.seek(far)
        file.write(chunk(record(1, b"far")))
    path.with_suffix(".idx").write_text(f"0\t0\n1\t{far}\n")
    assert contents(Pack(path)) == [(0, b"near"), (1, b"far")]


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text.replace("\t", " ") + "\n\n",
        lambda text: "\n".join(reversed(text.splitlines())),
    ],
)
def test_a_resaved_index_gives_the_same_pack(three, resave):
    before, index = contents(Pack(three)), three.with_suffix(".idx")
    index.write_bytes(resave(index.read_text()).encode())
    assert contents(Pack(three)) == before


def test_records_that_the_index_skips_are_reported(three, capsys):
    Pack(three)
    assert not capsys.readouterr().err
    three.with_suffix(".idx").write_text("0\t0\n2\t80\n")
    assert Pack(three).labels.tolist() == [0, 2]
    assert "does not list 40 of the pack's 120 bytes" in capsys.readouterr().err


def test_a_pack_cut_anywhere_is_refused(three):
    whole = three.read_bytes()
    for length in range(len(whole) - 3):  # the last three bytes are padding
        three.write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"train\.rec: truncated"):
            Pack(three)


@pytest.mark.parametrize(
    ("index", "message"),
    [
        ("", "empty"),
        ("0\t0\n1\t40\n", r"train\.idx: truncated"),
        ("0\t0\n1\t44\n2\t80\n", "record 1 has no RecordIO chunk at byte 44"),
        ("0\t0\n1\t40\n1\t80\n", "key 1 is listed twice"),
        ("0\t0\n1\t0\n2\t80\n", "runs into the next"),
        ("#N/A\t0\n1\t40\n2\t80\n", "#N/A"),
        ("0\t0\n1\tforty\n", "a key, a tab and a byte offset"),
    ],
)
def test_a_wrong_index_is_named(three, index, message):
    three.with_suffix(".idx").write_text(index)
    with pytest.raises(InputError, match=message):
        Pack(three)


@pytest.mark.parametrize(
    ("first", "message"),
    [
        (MAGIC + struct.pack("<I", 500_000_000) + record(0, b"abcd"), "claims 500,000,000 bytes"),
        (chunk(b"abcd"), "shorter than its header"),
        (chunk(record([1, 2])[:-4]), "shorter than its labels"),
        (chunk(record(-1, b"x")), "not a class number"),
        (chunk(record(float("nan"), b"x")), "not a class number"),
        (chunk(record(float("inf"), b"x")), "not a class number"),
        (chunk(record([9, 10])), "announces 8 images, but the index lists 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_record_is_named(tmp_path, first, message):
    with pytest.raises(InputError, match=message):
        Pack(write_chunks(tmp_path / "train.rec", {0: first, 1: chunk(record(0, b"x"))}))


def test_a_pack_from_mxnets_own_writer(samples):
    pack = Pack(samples / "faces_small" / "train.rec")
    assert (len(pack), Labelled.numbered(pack, pack.labels).classes) == (3754, 524)
    red, _, blue = pack.load(range(0, 3754, 50), 112)[:, 60:80, 40:70].mean(axis=(0, 1, 2))
    assert red > blue + 30  # cheeks, so the channels are RGB
