import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from readers import READERS, refusal

PIECES = [b"\xff\xff\xff\x7f", b"\0\0\xc0\x7f", b"9" * 30, b"-1", b"null", b"[]", b'"', b"\n", b"1e99", b"\0"]
EDITS = st.tuples(st.floats(0, 1), st.integers(0, 8), st.sampled_from(PIECES) | st.binary(max_size=4))


@pytest.mark.parametrize("name", READERS)
def test_a_damaged_file_is_read_or_refused_in_one_line_that_names_it(tmp_path, name):
    path, read = READERS[name](tmp_path)
    sound, refused = path.read_bytes(), []
    assert refusal(path, read, sound) is None

    @settings(max_examples=60)
    @given(st.lists(EDITS, min_size=1, max_size=3), st.just(1) | st.floats(0, 1))
    def damage(edits, kept):
        content = bytearray(sound[: round(kept * len(sound))])
        for place, length, piece in edits:
            content[round(place * len(content)) : round(place * len(content)) + length] = piece
        refused.append(refusal(path, read, bytes(content)))

    damage()
    assert any(refused)
