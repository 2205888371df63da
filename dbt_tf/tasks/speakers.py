"""Speaker identification on the paper's corpora."""

from __future__ import annotations

from pathlib import Path

from dbt_tf.data.audio import RATE
from dbt_tf.data.speakers import open_corpus
from dbt_tf.data.spectrograms import MAX_SCORED_SECONDS
from dbt_tf.errors import InputError
from dbt_tf.tasks.sounds import SoundClassifier
from dbt_tf.training.recipe import SpeakerRecipe


class SpeakerTask(SoundClassifier):
    """`data` holds a corpus."""

    def __init__(self, recipe: SpeakerRecipe, data: Path, *noise: Path) -> None:
        self.corpus = open_corpus(data, recipe.validation_share)
        self.layout = self.corpus.layout
        for name, (sounds, _) in self.corpus.splits.items():
            if name != "train" and sounds.lengths.max() > MAX_SCORED_SECONDS * RATE:
                raise InputError(
                    f"{data / sounds.paths[int(sounds.lengths.argmax())]}: is longer than "
                    f"{MAX_SCORED_SECONDS} s, the limit for an utterance that is scored whole. Cut it up"
                )
        super().__init__(recipe, self.corpus.splits, self.corpus.speakers, *noise)

    def caveats(self) -> list[str]:
        if not self.corpus.same_session:
            return []
        return [
            f"For {self.corpus.same_session:,} of {self.classes:,} speakers, the paths show no separate "
            "session for the test audio. Identification within one session is easy: the microphone and the "
            "room give the speaker away."
        ]
