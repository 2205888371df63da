import re

import pytest

from dbt_tf.recipes.own import PeopleRecipe
from dbt_tf.utils.errors import InputError
from experiments.face_ms1mv2 import PAPER, SMALL


def test_values_are_read_as_people_type_them():
    typed = ["Batch-Size = 8", "flip=False", "decay_at=[5, 9]", "split=Stem_Conv", "weight_decay=1e-3"]
    expected = {
        "batch_size": 8,
        "flip": False,
        "decay_at": (5, 9),
        "split": "Stem_Conv",
        "weight_decay": 0.001,
    }
    assert PAPER.parse(typed) == expected


def test_the_settings_that_help_lists_can_be_typed_back():
    assert PAPER.resolve(PAPER.parse(list(SMALL.settings()))) == SMALL


def test_the_schedule_is_scaled_once_and_then_stays():
    short = PAPER.resolve({"steps": 2400})
    assert short.decay_at == (800, 1000, 2000)
    assert PAPER.resolve({"steps": 4800}, earlier=short).decay_at == (800, 1000, 2000)
    assert PAPER.resolve({"steps": 2400, "decay_at": (7,)}).decay_at == (7,)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("stepz=3", "unknown setting 'stepz'. Did you mean steps?"),
        ("steps", "expected key=value"),
        ("lr=0.1", "unknown setting 'lr'. --help lists them"),
        ("steps=3,batch_size=8", "put a space between"),
        ("steps=many", "expected a whole number"),
        ("steps=0", "steps=0: expected a whole number from 1 up"),
        ("steps=-5", "steps=-5: expected a whole number from 1 up"),
        ("steps=1 steps=2", "set twice"),
        ("seed=1", "use the flag --seed"),
        ("learning_rate=nan", "above 0"),
        ("learning_rate=0,1", "above 0"),
        ("m2=28", "below 3.14"),
        ("decay_at=9,5", "rising step numbers"),
        ("noise_path=both", "joint or separate or masked"),
    ],
)
def test_a_wrong_setting_is_named(typed, message):
    with pytest.raises(InputError, match=re.escape(message)):
        PAPER.resolve(PAPER.parse(typed.split()))


def test_a_named_range_of_pixels_is_the_same_setting_as_its_numbers():
    named, in_numbers = (PeopleRecipe().changed({"pixels": pixels}) for pixels in ("signed", "-1..1"))
    assert named == in_numbers
