"""The one way from a source to a run's table of examples: list it, check its files, and split it.

The kind of recipe decides each step. The paper's data sets are split as the paper's protocols say, and are
too large to decode in advance. The steps for a user's own data are in `own`.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from dbt_tf.data import own, splits
from dbt_tf.data.examples import SPLITS, TEST, TRAIN, UNUSED, VALIDATION, Examples
from dbt_tf.data.folders import check_headers
from dbt_tf.data.formats.audio import RATE, SoundFiles
from dbt_tf.data.formats.images import ImageFiles, Images
from dbt_tf.data.high_pitch import check_pitch
from dbt_tf.data.layouts import Choices, bits, list_data
from dbt_tf.data.layouts.records import holds_pack, list_pack
from dbt_tf.data.layouts.speech import list_speech
from dbt_tf.data.names import is_tfds
from dbt_tf.recipes.own import OwnRecipe
from dbt_tf.recipes.recipe import ClassificationRecipe, FaceRecipe, Recipe, SpeakerRecipe, ToyRecipe
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import say, warn

_TEST_SHARE = 0.2  # of a speaker's audio, if the corpus has no test split


def read_examples(source: Path, settings: Recipe, choices: Choices | None = None) -> Examples:
    """Return a source's finished table: listed, checked and split."""
    return checked_and_split(list_examples(source, settings, choices or Choices()), settings)


def list_examples(source: Path, settings: Recipe, choices: Choices) -> Examples:
    """Return a row for each labelled file or record, with the splits that the source gives."""
    if isinstance(settings, OwnRecipe):
        return list_data(source, choices)
    if isinstance(settings, ToyRecipe):
        return bits.list_bits()
    if isinstance(settings, SpeakerRecipe):
        return list_speech(source)
    if isinstance(settings, FaceRecipe):
        return list_people(source, choices)
    return _list_images(source, choices)


def checked_and_split(listed: Examples, settings: Recipe) -> Examples:
    """Check the files of a listed table, and make its splits final. A run's stored table keeps its own."""
    if listed.is_split:
        return replace(_checked(listed, settings), notes=listed.notes, warnings=listed.warnings)
    if isinstance(settings, OwnRecipe):
        own.check_listing(listed, settings.validation_share)  # before the long read
    examples = _split(_checked(listed, settings), settings)
    made_validation = examples.count(VALIDATION) > listed.count(VALIDATION)
    return replace(examples, is_split=True, made_validation=made_validation)


def list_people(source: Path, choices: Choices | None = None) -> Examples[Images]:
    """Return the faces of a pack, or of a folder for each person."""
    if holds_pack(source):
        return list_pack(source)
    choices = choices or Choices()
    passed_over = (*choices.passed_over, *verification_files(source))
    people = _list_images(source, replace(choices, passed_over=passed_over))
    if people.count(TRAIN) < len(people):
        raise InputError(f"{source}: holds splits, not classes. Point to the training folder")
    return people


def verification_files(folder: Path) -> list[Path]:
    return sorted(x for x in folder.glob("[!.]*") if x.suffix.lower() == ".bin" and x.is_file())


def _list_images(source: Path, choices: Choices) -> Examples[Images]:
    """Return the images of one of the paper's sets. Folders give the classes, and tables are ignored."""
    examples = list_data(source, replace(choices, ignore_tables=source.is_dir() and not is_tfds(source)))
    if not isinstance(examples.inputs, Images):
        raise InputError(f"{source}: holds {len(examples):,} audio file(s), but this model takes images")
    for note in examples.notes:
        say(f"{source}: {note}")
    for warning in examples.warnings:
        warn(warning)
    return examples


def _checked(examples: Examples, settings: Recipe) -> Examples:
    """Return the table with its inputs ready to read, and its unreadable rows unused."""
    if isinstance(settings, OwnRecipe):
        return own.decoded(examples, settings.cached_size, settings.white)
    if isinstance(settings, ToyRecipe):
        return bits.with_noisy_validation(examples, settings.deviation)
    if examples.paths is None:  # a pack's records were checked as it was listed
        return examples
    if isinstance(examples.inputs, ImageFiles):
        unreadable = check_headers(examples.root, examples.paths)
        return examples.moved(np.array([path in unreadable for path in examples.paths]), UNUSED)
    return replace(examples, inputs=SoundFiles(examples.root, examples.paths))


def _split(examples: Examples, settings: Recipe) -> Examples:
    if isinstance(settings, OwnRecipe):
        warnings = check_pitch(own.with_training_classes(examples))
        return own.split(examples, settings.validation_share).noted(warnings=warnings)
    if isinstance(settings, FaceRecipe):
        return _split_people(examples, settings.validation_share)
    if isinstance(settings, ClassificationRecipe):
        return _split_benchmark(examples, settings)
    if isinstance(settings, SpeakerRecipe):
        return _split_speakers(examples, settings)
    return examples


def _split_people(examples: Examples, share: float) -> Examples:
    """Set whole people aside for validation. The names are dropped, as a face run embeds new people."""
    people = replace(examples, class_names=[])
    return people.moved(splits.by_person(people, share), VALIDATION) if share else people


def _split_benchmark(examples: Examples, settings: ClassificationRecipe) -> Examples:
    """Test on the split that `test_split` names. Validation and any fraction come from the training split."""
    source, wanted = examples.source, settings.test_split
    other = "test" if wanted == "validation" else "validation"
    tested, spare = (examples.splits == SPLITS.index(name) for name in (wanted, other))
    if not tested.any():
        hint = f". To test on its {other} split, add --set test_split={other}" if spare.any() else ""
        raise InputError(f"--data {source}: has no {wanted} split{hint}")
    if spare.any():
        say(f"{source}: its {other} split is not used, as test_split={wanted}")
    examples = examples.moved(spare, UNUSED).moved(tested, TEST)
    for split in (TRAIN, TEST):
        if name := _class_without(examples, split):
            raise InputError(f"{source}: the class {name!r} has no {SPLITS[split]} image")
    if share := settings.validation_share:
        examples = examples.moved(splits.fraction_of_each(examples, share, seed=0), VALIDATION)
        if name := _class_without(examples, TRAIN):
            raise InputError(f"validation_share={share}: leaves the class {name!r} no image to train on")
    if settings.fraction < 1:
        kept = splits.fraction_of_each(examples, settings.fraction, settings.seed)
        examples = examples.moved((examples.splits == TRAIN) & ~kept, UNUSED)
    return examples


def _split_speakers(examples: Examples[SoundFiles], settings: SpeakerRecipe) -> Examples:
    """Put every speaker on every side, and no utterance. The splits that the corpus defines are kept."""
    source, share = examples.source, settings.validation_share
    if share and examples.count(VALIDATION):
        say(f"{source}: has a validation split of its own, which is used instead of validation_share")
        share = 0.0
    if not examples.count(TEST):
        examples = examples.moved(splits.by_session(examples, _TEST_SHARE), TEST)
    if share:
        examples = examples.moved(splits.by_session(examples, share), VALIDATION)
    for split in (TRAIN, TEST, VALIDATION) if share else (TRAIN, TEST):
        if speaker := _class_without(examples, split):
            raise InputError(f"{source}: the speaker {speaker} has no {SPLITS[split]} audio")
    scored_lengths = examples.inputs.lengths * (examples.splits != TRAIN)
    if scored_lengths.max() > settings.longest_seconds * RATE:
        raise InputError(
            f"{examples.inputs.name(int(scored_lengths.argmax()))}: is longer than "
            f"{settings.longest_seconds} s, the limit for an utterance that is scored whole. Cut it up"
        )
    sizes = ", ".join(f"{len(part.labels):,} {name}" for name, part in examples.parts.items())
    say(f"{source}: {examples.layout}, {len(examples.class_names):,} speakers; utterances: {sizes}")
    return examples.noted(warnings=_shared_sessions(examples))


def _class_without(examples: Examples, split: int) -> str | None:
    """Return the name of the first class that has no row in a split, if there is one."""
    sizes = np.bincount(examples.labels[examples.splits == split], minlength=len(examples.class_names))
    return None if sizes.all() else examples.class_names[sizes.argmin()]


def _shared_sessions(examples: Examples) -> list[str]:
    assert examples.groups is not None
    trained, tested = (
        set(zip(examples.labels[rows], examples.groups[rows], strict=True))
        for rows in (examples.splits == TRAIN, examples.splits == TEST)
    )
    speakers = {speaker for speaker, _ in trained & tested}
    if not speakers:
        return []
    return [
        f"For {len(speakers):,} of {len(examples.class_names):,} speakers, the paths show no separate "
        "session for the test audio. Identification within one session is easy: the microphone and the room "
        "give the speaker away."
    ]
