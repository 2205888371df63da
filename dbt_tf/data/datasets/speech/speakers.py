"""A speech corpus, split for identification: every speaker is on every side, and no utterance is."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from dbt_tf.data.examples import Labelled, LabelledData
from dbt_tf.data.formats.audio import SoundFiles
from dbt_tf.data.layouts.speech import Utterance, recognise
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.fingerprints import digest
from dbt_tf.utils.progress import say

TEST_SHARE = 0.2


def open_corpus(root: Path, validation_share: float = 0.0) -> LabelledData:
    """Keeps any split that the corpus defines, and makes the others. The run's seed has no say in them."""
    layout, utterances = recognise(root)
    defined = {utterance.split for utterance in utterances}
    if "validation" in defined and validation_share:
        say(f"{root}: has a validation split of its own, which is used instead of validation_share")
        validation_share = 0.0
    by_speaker = defaultdict(list)
    for utterance in utterances:
        by_speaker[utterance.speaker].append(replace(utterance, split=utterance.split or "train"))
    if len(speakers := sorted(by_speaker)) < 2:
        raise InputError(f"{root}: has only one speaker, {speakers[0]}")

    members, same_session = defaultdict(list), 0
    for label, speaker in enumerate(speakers):
        own = by_speaker[speaker]
        if "test" not in defined:
            own = _set_aside(own, "test", TEST_SHARE)
        if validation_share:
            own = _set_aside(own, "validation", validation_share)
        for split in ("train", "test", *(["validation"] if validation_share else [])):
            if not any(utterance.split == split for utterance in own):
                raise InputError(
                    f"{root}: the speaker {speaker} has no {split} audio, among {len(own)} file(s)"
                )
        trained = {utterance.session for utterance in own if utterance.split == "train"}
        same_session += any(u.session in trained for u in own if u.split == "test")
        for utterance in own:
            members[utterance.split].append((utterance.path, label))

    splits = {
        split: Labelled(
            SoundFiles(root, [path for path, _ in rows]), np.array([n for _, n in rows], np.int32)
        )
        for split in ("train", "validation", "test")
        if (rows := members[split])
    }
    sizes = ", ".join(f"{len(speech.labels):,} {split}" for split, speech in splits.items())
    say(f"{root}: {layout}, {len(speakers):,} speakers; utterances: {sizes}")
    warning = (
        f"For {same_session:,} of {len(speakers):,} speakers, the paths show no separate session for the "
        "test audio. Identification within one session is easy: the microphone and the room give the "
        "speaker away."
    )
    return LabelledData(splits, speakers, layout, warnings=[warning] if same_session else [])


def _set_aside(own: list[Utterance], split: str, share: float) -> list[Utterance]:
    """Moves about `share` of a speaker's training audio to `split`: whole sessions, if there are several."""
    train = [utterance for utterance in own if utterance.split == "train"]
    several = len({utterance.session for utterance in train}) > 1
    groups = defaultdict(list)
    for utterance in train:
        groups[utterance.session if several else Path(utterance.key).name].append(utterance)
    # A hash orders them at random, and alike on every machine and at any depth of --data.
    order = sorted(groups, key=lambda name: digest(own[0].speaker, name))
    if order:
        order.remove(max(order, key=lambda name: len(groups[name])))  # the largest always trains
    moved: set[Utterance] = set()
    for name in order:
        if moved and len(moved) + len(groups[name]) / 2 > share * len(train):
            break
        moved.update(groups[name])
    return [replace(utterance, split=split) if utterance in moved else utterance for utterance in own]
