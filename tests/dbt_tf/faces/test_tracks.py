import cv2
import numpy as np
import pytest

from dbt_tf.events.pieces import Piece
from dbt_tf.faces.alignment import TEMPLATE
from dbt_tf.faces.tracks import clarity, glimpse, is_convincing, is_cut, tracks

THRESHOLD, CUT = 0.4, "cut"


def face(look, left=0, person="unknown", similarity=0.2, accepted=True, clarity=1):
    """Faces with the same `look` have the same embedding, and others have nothing in common."""
    answer = {"person": person, "similarity": similarity, "accepted": accepted, "clarity": clarity}
    return {"box": [left, 0, left + 100, 100], "embedding": np.eye(8)[look].tolist(), **answer}


def ada(left=0, similarity=0.7):
    return face(0, left, "Ada", similarity)


def followed(*frames):
    """A frame lasts a second, and lists its faces. It may start with `CUT`."""
    pieces = []
    for second, frame in enumerate(frames):
        rows = [row for row in frame if row != CUT] or [{"box": None, "embedding": None}]
        pieces += [
            Piece(second, second + 1, row, is_after_cut=CUT in frame, clarity=row.get("clarity", 0))
            for row in rows
        ]
    return sorted((x.start, x.end, x.answer) for x in tracks(pieces, THRESHOLD))


def test_one_clear_frame_names_the_frames_before_and_after_it():
    assert followed([face(0)], [face(0, 30)], [ada(60)], [face(0, 400)]) == [(0, 4, "Ada")]


@pytest.mark.parametrize(
    "between",
    [
        [],
        [face(5, clarity=0.3)],
        [face(5, person="Bo", similarity=0.45, clarity=0.3)],
        [face(5, accepted=False)],
    ],
)
def test_two_hidden_or_blurred_seconds_invent_nobody(between):
    assert followed([ada()], between, between, [ada()]) == [(0, 4, "Ada")]


def test_a_stranger_who_takes_a_persons_place_does_not_get_their_name():
    assert followed([ada()], [face(5)], [face(5)]) == [(0, 1, "Ada"), (1, 3, "unknown")]
    blurred = face(5, clarity=0.3)
    assert followed([ada()], [blurred], [blurred, ada(300)], [ada(300)]) == [(0, 4, "Ada"), (1, 3, "unknown")]


@pytest.mark.parametrize("other", [face(5), face(5, person="Bo", similarity=0.7, clarity=0.3)])
def test_someone_who_is_clearly_seen_between_two_sights_of_a_person_keeps_a_row(other):
    expected = [(0, 1, "Ada"), (1, 3, other["person"]), (3, 4, "Ada")]
    assert followed([ada()], [other], [other], [ada()]) == expected


def test_a_stranger_who_is_a_little_alike_does_not_take_over_a_track():
    stranger = face(5) | {"embedding": [0.28, 0, 0, 0, 0, 0.96, 0, 0]}
    assert followed([ada()], *[[stranger]] * 9) == [(0, 1, "Ada"), (1, 10, "unknown")]


def test_strangers_who_swap_places_keep_their_rows():
    assert followed([face(1, 0), face(2, 500)], [face(2, 0), face(1, 500)]) == [(0, 2, "unknown")] * 2


def test_a_smeared_or_turned_face_is_less_clear():
    crop = np.random.default_rng(0).integers(256, size=(28, 28, 3), dtype=np.uint8).repeat(4, 0).repeat(4, 1)
    turned = np.add(TEMPLATE, [(0, 0), (0, 0), (14, 0), (0, 0), (0, 0)])
    assert clarity(cv2.blur(crop, (15, 1)), TEMPLATE) < clarity(crop, TEMPLATE) / 2
    assert clarity(crop, turned) < clarity(crop, TEMPLATE) / 2
    assert clarity(crop // 2, TEMPLATE) == pytest.approx(clarity(crop, TEMPLATE), rel=0.05)


def test_a_track_does_not_span_a_shot_of_someone_else_or_a_long_absence():
    expected = [(0, 1, "Ada"), (1, 2, "unknown"), (2, 3, "Ada")]
    assert followed([ada()], [CUT, face(5)], [CUT, ada()]) == expected
    assert followed([ada()], [CUT, ada(500)]) == [(0, 2, "Ada")]
    assert followed([ada()], [], [], [], [], [ada()]) == [(0, 1, "Ada"), (5, 6, "Ada")]


def test_strangers_who_cross_keep_a_row_each_and_a_refused_face_gets_none():
    frames = [
        [face(1, 0), face(2, 60), face(3, 900, accepted=False)],
        [face(2, 0), face(1, 60)],
        [face(1, 90)],
    ]
    assert followed(*frames) == [(0, 2, "unknown"), (0, 3, "unknown")]


def test_many_frames_give_a_stranger_no_more_chances():
    assert followed(*[[face(0)]] * 30, [ada(similarity=0.42)]) == [(0, 31, "unknown")]
    assert is_convincing([0.41] * 30, frames=30, threshold=THRESHOLD)
    assert is_convincing([0.6], frames=30, threshold=THRESHOLD)


def test_a_pan_is_no_cut_but_another_scene_is():
    scene, other = np.random.default_rng(0).integers(256, size=(2, 4, 5, 3), dtype=np.uint8)
    scene, other = (x.repeat(50, axis=0).repeat(50, axis=1) for x in (scene, other))
    assert not is_cut(glimpse(scene[:, :200]), glimpse(scene[:, 10:210] // 2))
    assert is_cut(glimpse(scene), glimpse(other))
    assert is_cut(glimpse(0 * scene), glimpse(other))
