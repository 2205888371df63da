"""The defaults for sound, with the real Whisper on the real samples."""

import pytest

from benchmarks.bench import Bench
from benchmarks.presets import new_speaker
from benchmarks.sound_gates import PROBLEMS, SoundSets

pytestmark = pytest.mark.usefixtures("samples", "whisper")


@pytest.fixture(scope="module")
def sets(samples, tmp_path_factory):
    return SoundSets(Bench(samples, tmp_path_factory.mktemp("bench")))


@pytest.mark.parametrize(
    "problem",
    [
        pytest.param(x, marks=pytest.mark.exhaustive if "speech" in str(x) else pytest.mark.slow)
        for x in PROBLEMS
    ],
    ids=str,
)
def test_the_default_gate_is_no_worse_than_the_softmax(sets, problem):
    aurocs = sets.aurocs(problem)
    assert aurocs[sets.default_gate] > aurocs["softmax"] - 0.005  # which rounding can move


@pytest.mark.parametrize(
    "speaker",
    [
        pytest.param("nicolas", marks=pytest.mark.slow),
        *(pytest.param(name, marks=pytest.mark.exhaustive) for name in ("george", "jackson", "lucas")),
    ],
)
def test_without_flags_the_gate_takes_a_new_speakers_digits_and_few_other_sounds(samples, tmp_path, speaker):
    found = new_speaker(Bench(samples, tmp_path), speaker)
    assert found["new speaker's words accepted"] >= 0.88
    assert found["cut sounds accepted"] <= 0.15
    assert found["reported accuracy"] < 0.97  # folds of files give over 0.99
