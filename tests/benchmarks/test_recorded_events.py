"""Events in recordings, with the real Whisper on the real samples."""

from dataclasses import replace

import pytest

from benchmarks.bench import Bench
from benchmarks.made_recordings import Event
from benchmarks.recorded_events import count_others, digits_listener, found, sound_figures


def test_a_row_finds_only_an_event_that_it_overlaps_and_names():
    events = [Event(1, 2, "dog"), Event(3, 4, "dog"), Event(5, 6, "rain")]
    spans = [(1.9, 2.5, "dog"), (4, 4.5, "dog"), (5, 6, "dog"), (7, 8, None)]
    rows = [{"start": start, "end": end, "label": label} for start, end, label in spans]
    assert found(rows, events).tolist() == [True, False, False]
    assert count_others(rows, events) == 2


@pytest.mark.slow
def test_a_new_speakers_words_are_found_with_few_false_alarms(samples, whisper, tmp_path):
    whole = digits_listener(Bench(samples, tmp_path), with_noise=False)
    figures = sound_figures(replace(whole, clips=whole.clips[::3], unknown=whole.unknown[::2]), tmp_path)
    assert figures["events found on hiss"].mean() >= 0.9
    assert figures["events found on background"].mean() >= 0.85
    assert figures["other events on hiss"] + figures["other events on background"] <= 3
    assert figures["false alarms in 600 s of quiet"] == 0
    assert figures["false alarms in 60 s of unknown sounds"] <= 3
