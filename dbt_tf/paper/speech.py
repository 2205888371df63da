"""Recognises a speech corpus from its paths, and says who speaks in each file."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from dbt_tf.data.examples import SPLITS, TEST, TRAIN, VALIDATION, Examples, numbered_names
from dbt_tf.data.formats.audio import RATE, SoundFiles
from dbt_tf.data.formats.lists import read_rows
from dbt_tf.data.layouts import Choices
from dbt_tf.data.names import SPLIT_NAMES, shared_depth
from dbt_tf.data.reading import Reader, class_without
from dbt_tf.data.splits import Mask
from dbt_tf.recipes.recipe import SpeakerRecipe
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import find_files, is_hidden
from dbt_tf.utils.fingerprints import digest
from dbt_tf.utils.progress import say

VOXCELEB, FOLDERS = "VoxCeleb1", "a folder per speaker"

# Matched against the end of a path in lower case. `key` names an utterance within its corpus.
_PATTERNS = {
    VOXCELEB: r"(?P<key>(?P<speaker>id1\d{4})/(?P<session>[^/]+)/\d+)",
    "LibriSpeech": r"(?P<speaker>\d+)/(?P<session>\d+)/(?P<key>(?P=speaker)-(?P=session)-\d+)",
    "VCTK": r"(?P<speaker>p\d{3}|s5)/(?P<key>(?P=speaker)_\d{3})(_mic[12])?",
    "ELSDSR": r"(?P<split>train|test)/(?P<key>(?P<speaker>[fm][a-z]{3})_s\w+)",
}
_SPLIT_FILE = "iden_split.txt"
_SETS = {"1": "train", "2": "validation", "3": "test"}


@dataclass(frozen=True)
class Utterance:
    """One file. `session` is a chapter or a recording. `split` is empty where the corpus defines none."""

    path: str
    speaker: str
    key: str
    session: str = ""
    split: str = ""


def list_speech(root: Path) -> Examples[SoundFiles]:
    """Return the utterances at any depth below `root`. Speakers are the classes, and sessions the groups."""
    layout, utterances = _recognise(root)
    utterances.sort(key=lambda utterance: utterance.speaker)
    labels, speakers = numbered_names([utterance.speaker for utterance in utterances])
    if len(speakers) < 2:
        raise InputError(f"{root}: has only one speaker, {speakers[0]}")
    paths = [utterance.path for utterance in utterances]
    return Examples(
        root,
        SoundFiles.unmeasured(root, paths),
        labels,
        np.array([SPLITS.index(utterance.split or "train") for utterance in utterances], np.uint8),
        speakers,
        groups=np.array([utterance.session for utterance in utterances]),
        paths=paths,
        layout=layout,
    )


def utterance_name(path: str, layout: str) -> str:
    """Return a name that depends on neither the corpus's folders nor, in VCTK, the microphone."""
    stem = Path(path).stem
    return stem if layout == FOLDERS else re.sub("_mic[12]$", "", stem.lower())


def _recognise(root: Path) -> tuple[str, list[Utterance]]:
    paths, others = _list_sounds(root)
    name = root.resolve().name
    for layout, pattern in _PATTERNS.items():
        ending = re.compile(rf"(?:^|/){pattern}\.\w+$")
        matches = {path: ending.search(path.lower()) for path in paths}
        found = [Utterance(path, **match.groupdict()) for path, match in matches.items() if match is not None]
        if len(found) <= len(paths) / 2:
            if all(ending.search(f"{name}/{path}".lower()) for path in paths):
                raise InputError(f"{root}: is only a part of {layout}. Point to the folder that holds it all")
            continue
        if odd := [path for path, match in matches.items() if match is None]:
            raise InputError(
                f"{root}: looks like {layout}, but {len(odd):,} file(s) do not fit it, such as {odd[0]}"
            )
        if layout == "VCTK":
            found = _one_microphone(root, found)
        _refuse_copies(root, found)
        return layout, _official_split(root, found, others) if layout == VOXCELEB else found
    return FOLDERS, _by_folder(root, paths)


def _list_sounds(root: Path) -> tuple[list[str], list[str]]:
    """Return the sorted paths of the WAV and FLAC files, in which corpora come, and those of all others."""
    sounds, others = find_files(root, lambda x: x.lower().endswith((".flac", ".wav")) and not is_hidden(x))
    if not sounds:
        rest = f", only other files such as {others[0]}" if others else ""
        raise InputError(f"{root}: holds no WAV or FLAC files{rest}, but this model takes sound")
    if others:
        say(f"{root}: {len(others):,} file(s) are hidden or not WAV or FLAC, such as {others[0]}")
    return sounds, others


def _one_microphone(root: Path, utterances: list[Utterance]) -> list[Utterance]:
    kept = [utterance for utterance in utterances if "_mic2." not in utterance.path.lower()] or utterances
    if left := len(utterances) - len(kept):
        say(f"{root}: left out {left:,} file(s) of the second microphone, which repeat the first's")
    return kept


def _refuse_copies(root: Path, utterances: list[Utterance]) -> None:
    seen: dict[str, str] = {}
    for utterance in utterances:
        if (first := seen.setdefault(utterance.key, utterance.path)) != utterance.path:
            raise InputError(
                f"{root}: {first} and {utterance.path} are one utterance, which could then be both trained "
                "and tested on. Point to one copy of the corpus"
            )


def _official_split(root: Path, utterances: list[Utterance], others: list[str]) -> list[Utterance]:
    near = [root / path for path in others if Path(path).name.lower() == _SPLIT_FILE]
    if not (file := next((x for x in [*near, root.resolve().parent / _SPLIT_FILE] if x.exists()), None)):
        raise InputError(f"{root / _SPLIT_FILE}: missing. {VOXCELEB} needs it, in or beside --data")
    by_key = {utterance.key: utterance for utterance in utterances}
    listed: dict[str, Utterance] = {}
    for row in read_rows(file, r"[123] \S+", "a set from 1 to 3, and a path"):
        key = row.cells[1].lower().removesuffix(".wav")
        if key in listed:
            raise row.error(f"{row.cells[1]} is listed twice")
        if key not in by_key:
            raise row.error(f"{row.cells[1]} is not in {root}. Both the dev and the test archive are needed")
        listed[key] = replace(by_key[key], split=_SETS[row.cells[0]])
    if unlisted := [utterance.path for utterance in utterances if utterance.key not in listed]:
        raise InputError(f"{file}: lacks {len(unlisted):,} of the files, such as {unlisted[0]}. Is it whole?")
    return [listed[utterance.key] for utterance in utterances]


def _by_folder(root: Path, paths: list[str]) -> list[Utterance]:
    """Read paths of the form [split/]speaker/[session/]file, below any folders that all share."""
    rows = [path.split("/") for path in paths]
    shared = shared_depth(row[:-1] for row in rows)
    has_splits = all(row[shared].lower() in SPLIT_NAMES for row in rows)
    utterances = []
    for path, row in zip(paths, rows, strict=True):
        if not (folders := row[shared + has_splits : -1]):
            raise InputError(
                f"{root / path}: is in no speaker's folder. Expected a folder for each of several speakers, "
                f"or one of {', '.join(_PATTERNS)}"
            )
        split = SPLIT_NAMES[row[shared].lower()] if has_splits else ""
        utterances.append(Utterance(path, folders[0], path.rpartition(".")[0], "".join(folders[1:2]), split))
    _refuse_copies(root, utterances)
    return utterances


_TEST_SHARE = 0.2  # of a speaker's audio, if the corpus has no test split


class SpeechReader(Reader):
    recipe: SpeakerRecipe

    @staticmethod
    def listed(source: Path, choices: Choices) -> Examples:
        return list_speech(source)

    def checked(self, examples: Examples) -> Examples:
        assert examples.paths is not None
        return replace(examples, inputs=SoundFiles(examples.root, examples.paths))

    def split(self, examples: Examples) -> Examples:
        """Put every speaker on every side, and no utterance. The splits that the corpus defines are kept."""
        source, share = examples.source, self.recipe.validation_share
        if share and examples.count(VALIDATION):
            say(f"{source}: has a validation split of its own, which is used instead of validation_share")
            share = 0.0
        if not examples.count(TEST):
            examples = examples.moved(by_session(examples, _TEST_SHARE), TEST)
        if share:
            examples = examples.moved(by_session(examples, share), VALIDATION)
        for split in (TRAIN, TEST, VALIDATION) if share else (TRAIN, TEST):
            if speaker := class_without(examples, split):
                raise InputError(f"{source}: the speaker {speaker} has no {SPLITS[split]} audio")
        scored_lengths = examples.inputs.lengths * (examples.splits != TRAIN)
        if scored_lengths.max() > self.recipe.longest_seconds * RATE:
            raise InputError(
                f"{examples.inputs.name(int(scored_lengths.argmax()))}: is longer than "
                f"{self.recipe.longest_seconds} s, the limit for an utterance that is scored whole. Cut it up"
            )
        sizes = ", ".join(f"{len(part.labels):,} {name}" for name, part in examples.parts.items())
        say(f"{source}: {examples.layout}, {len(examples.class_names):,} speakers; utterances: {sizes}")
        return examples.noted(warnings=_shared_sessions(examples))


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


def by_session(examples: Examples, share: float) -> Mask:
    """Choose about `share` of each speaker's utterances: whole sessions, if the speaker has several."""
    assert examples.groups is not None
    assert examples.paths is not None
    rows_of_speaker = defaultdict(list)
    for row in np.flatnonzero(examples.splits == TRAIN).tolist():
        rows_of_speaker[examples.class_names[examples.labels[row]]].append(row)
    chosen = np.zeros(len(examples), bool)
    for speaker, rows in rows_of_speaker.items():
        names = examples.groups[rows].tolist()
        if len(set(names)) == 1:
            names = [utterance_name(examples.paths[row], examples.layout) for row in rows]
        units: dict[str, list[int]] = defaultdict(list)
        for name, row in zip(names, rows, strict=True):
            units[name].append(row)
        # A hash orders them at random, and alike on every machine and at any depth of --data.
        order = [units[name] for name in sorted(units, key=lambda name: digest(speaker, name))]
        order.remove(max(order, key=len))  # the largest always trains
        taken = 0
        for unit in order:
            if taken and taken + len(unit) / 2 > share * len(rows):
                break
            chosen[unit] = True
            taken += len(unit)
    return chosen
