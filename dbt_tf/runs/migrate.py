"""All that is known of older formats. It gives their work today's form, and changes no file.

Format 1 of a run had no table of examples, so this makes the table by the rules under which the run began.
The run stores it once it goes on, and is then of today's format. There were two sets of rules:

- With `reading` 2, they are today's, but for the choice of groups, the form of some fingerprints, and that
  only files of the same bytes counted as copies.
- The first release read fewer formats and layouts, and its fingerprints covered only names and sizes.
"""

import copy
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import soundfile
from PIL import Image

from dbt_tf.data import own
from dbt_tf.data.examples import TEST, TRAIN, UNUSED, VALIDATION, Examples, Rows, numbered_names
from dbt_tf.data.folders import ImageFolder, find_media
from dbt_tf.data.formats.audio import FULL_SCALE, RATE, Clips, SoundFiles, resampled
from dbt_tf.data.formats.images import Chain, ImageFiles, Images, Subset
from dbt_tf.data.formats.recordio import Pack
from dbt_tf.data.formats.sound_files import UNKNOWN_LENGTH
from dbt_tf.data.formats.tables import LABEL_TITLES, Columns, read_table
from dbt_tf.data.layouts import Choices, list_data
from dbt_tf.data.layouts.columns import SPLIT_TITLES
from dbt_tf.data.layouts.entries import Entry, Reading, composed, examples_of, main_kind
from dbt_tf.data.layouts.finder import Finder
from dbt_tf.data.layouts.folder import files_in
from dbt_tf.data.names import IMAGE, SOUND, SPLIT_NAMES, SPLITS, is_tfds, kind_of, shared_depth
from dbt_tf.data.noise.likeness import Pieces
from dbt_tf.data.noise.sets import INDEX, Noise, hold_out
from dbt_tf.data.reading import checked_and_split, read_examples
from dbt_tf.data.screening import content_hash
from dbt_tf.recipes.recipe import ClassificationRecipe, ImageRecipe, Recipe
from dbt_tf.utils.fingerprints import digest
from dbt_tf.utils.storage import Damaged, reading_arrays

T = TypeVar("T", bound=Rows)

_FIRST_READING = 1
_OWN = ("own_image", "own_sound")
# The first release named no kind of recipe. Each kind had one setting that no other had.
_KIND_BY_SETTING = {
    "fraction": "classification",
    "embedding_size": "face",
    "frames": "speaker",
    "hidden_size": "toy",
    "derived_noise": "own_image",
}
_FIRST_ENDINGS = (".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp", ".flac", ".wav")
_FIRST_LABELLED_ENDINGS = (*_FIRST_ENDINGS, ".jfif", ".mp3", ".ogg")
_FIRST_IMAGE_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM")
_LEAKS = "{:,} scored file(s) are copies of training files, which flatters the scores. A new run avoids that."
_FIRST_RELEASE = (
    "The first release began this run. It keeps its files and its split, though a new run may find others. "
    "All else is as today, from how the files are decoded to the matching of noise and the training of a "
    "backbone's frozen layers, so earlier steps may have differed in those."
)


def upgraded_description(found: dict[str, Any]) -> tuple[dict[str, Any], int]:
    """Return the content of a `recipe.json` of format 1 in today's form, and the run's `reading`."""
    settings = dict(found["recipe"])
    kind = found.get("kind") or next((x for key, x in _KIND_BY_SETTING.items() if key in settings), None)
    if kind == "speaker" and "unreadable_files" in found:  # only `dbt-tf train` counted those
        kind = "own_sound"
    if settings.get("start") == "probe" and settings.get("steps") == 0:
        settings["frozen"] = True
    upgraded = {key: x for key, x in found.items() if key != "reading"} | {"kind": kind, "recipe": settings}
    return upgraded, found.get("reading", _FIRST_READING)


def former_defaults(recipe: Recipe, reading: int | None, table: Path) -> list[str]:
    """Return the settings in which a run has the default of the release that began it, and not today's."""
    if recipe.backbone != "sphere64" or recipe.warmup_steps:
        return []
    is_first = reading == _FIRST_READING
    if table.exists():  # it is of today's format, and only its table tells where it began
        with reading_arrays(table, 1, "Delete it, and run the command again") as arrays:
            is_first = _FIRST_RELEASE.encode() in arrays["about"].tobytes()
    return ["warmup_steps"] if is_first else []


def class_weights(checkpoints: Path, steps: int) -> list[np.ndarray]:
    """Return a face run's class weights, which format 1 kept only in its checkpoints. Empty if deleted."""
    path = checkpoints / f"step-{steps:010d}.npz"
    with suppress(FileNotFoundError, Damaged), reading_arrays(path, 1, "") as arrays:
        return [arrays[key] for key in ("classifier/0", "classifier/1") if key in arrays]
    return []


def examples_as_begun(
    recipe: Recipe, reading: int, source: Path, noise: Sequence[Path], choices: Choices
) -> Examples:
    """Return the table that a run of format 1 began with."""
    is_first = reading == _FIRST_READING
    if recipe.kind in _OWN:
        examples = _own_examples(source, choices, recipe.validation_share, is_first)
    elif isinstance(recipe, ImageRecipe) and not (is_tfds(source) or (source / "train.rec").exists()):
        examples = checked_and_split(_class_folders(source, recipe, is_first), recipe)
    else:
        examples = read_examples(source, recipe)
    if not is_first:
        return examples
    kind = IMAGE if isinstance(recipe, ImageRecipe) else SOUND
    files = [_first_media(x, kind) if x.is_dir() and not (x / INDEX).exists() else [] for x in noise]
    return replace(examples.noted(warnings=[_FIRST_RELEASE]), noise_files=files)


def fingerprints_as_begun(
    recipe: Recipe, reading: int, examples: Examples, noise: Noise | None
) -> dict[str, str]:
    """Return the fingerprints that a run of format 1 gave this data, where they may not be today's."""
    labels = examples.train.labels.astype("<i4")
    rows = _training_rows(examples, recipe, reading == _FIRST_READING)
    if reading != _FIRST_READING:
        return {"data": digest(rows.fingerprint(), labels)}
    found = {"data": digest(_outline(rows), labels)}
    if noise is not None:
        found["noise"] = _outline(_uncut(noise))
    return found


def inputs_as_begun(inputs: T, record: Path, fingerprint: Callable[[T], str]) -> T:
    """Return the sources of a noise set or an aligned folder as the first release read them, if it began it.

    Args:
        record: The work's JSON file, which holds the `fingerprint` of the sources that it began with.
    """
    if not record.exists():
        return inputs
    text = record.read_text(encoding="utf-8")
    if fingerprint(inputs) in text:
        return inputs
    old = _as_first_read(inputs)
    return old if fingerprint(old) in text else inputs


def _own_examples(source: Path, choices: Choices, share: float, is_first: bool) -> Examples:
    listed = (
        _first_listing(source, choices) if is_first and not is_tfds(source) else list_data(source, choices)
    )
    decoded = own.decoded(listed, None)
    examples = own.with_training_classes(replace(decoded, copies=None))
    if is_first and isinstance(examples.inputs, SoundFiles):
        assert examples.file_hashes is not None
        for row in np.flatnonzero(examples.splits != UNUSED).tolist():
            examples.file_hashes[row] = content_hash(_first_samples(examples.inputs.name(row)))
    if share and examples.groups is not None:
        examples = own.split(examples.moved(_groups_aside(examples, share), VALIDATION), 0)
    else:
        examples = own.split(examples, share)
    assert decoded.copies is not None
    scored = np.isin(examples.splits, (VALIDATION, TEST))
    if leaks := np.isin(decoded.copies[scored], decoded.copies[examples.splits == TRAIN]).sum():
        examples = examples.noted(warnings=[_LEAKS.format(leaks)])
    return replace(examples, is_split=True, made_validation=bool(share))


def _groups_aside(examples: Examples, share: float) -> np.ndarray:
    """In the order of a hash, take each group that brings the classes nearer to their share."""
    assert examples.groups is not None
    train = examples.splits == TRAIN
    members: dict[str, Counter[int]] = defaultdict(Counter)
    for group, label in zip(examples.groups[train].tolist(), examples.labels[train].tolist(), strict=True):
        members[group][label] += 1
    sizes = np.bincount(examples.labels[train])
    taken, chosen = np.zeros(len(sizes)), []
    for group in sorted(members, key=digest):
        classes, counts = np.array(list(members[group].items())).T
        before, after = taken[classes] / sizes[classes], (taken[classes] + counts) / sizes[classes]
        nearer = np.abs(after - share).sum() < np.abs(before - share).sum()
        if after.max() < 1 and (nearer or not before.any()):
            taken[classes] += counts
            chosen.append(group)
    return train & np.isin(examples.groups, chosen)


def _class_folders(source: Path, recipe: ImageRecipe, is_first: bool) -> Examples:
    """List an experiment's images by path. The top folders are the classes, or a classifier's splits."""
    folders = {"": TRAIN}
    if isinstance(recipe, ClassificationRecipe):
        wanted = {"train": TRAIN, recipe.test_split: TEST if recipe.test_split == "test" else VALIDATION}
        splits = {x.name: SPLIT_NAMES.get(x.name.lower(), "") for x in sorted(source.iterdir()) if x.is_dir()}
        folders = {f"{name}/": wanted[split] for name, split in splits.items() if split in wanted}
    paths, names, numbers = [], [], []
    for prefix, split in folders.items():
        found = _first_media(source / prefix, IMAGE) if is_first else ImageFolder(source / prefix).paths
        paths += [prefix + path for path in found]
        names += [path.partition("/")[0] for path in found]
        numbers += [split] * len(found)
    labels, class_names = numbered_names(names)
    return Examples(
        source, ImageFiles(source, paths), labels, np.array(numbers, np.uint8), class_names, paths=paths
    )


def _training_rows(examples: Examples, recipe: Recipe, is_first: bool) -> Rows:
    """Return the training rows in the nesting that format 1 gave them, on which their fingerprint depends."""
    rows, splits = examples.inputs, examples.splits
    if recipe.kind in _OWN and is_first and isinstance(sounds := examples.train.rows, SoundFiles):
        lengths = [len(_first_samples(sounds.name(row))) for row in range(len(sounds))]
        return SoundFiles(sounds.root, sounds.paths, np.array(lengths))
    if recipe.kind in _OWN or not isinstance(rows, Images):
        return examples.train.rows
    if isinstance(rows, Chain):  # a set of tensorflow-datasets, with a part for each split
        part, _ = rows.locate(int(np.argmax(splits == TRAIN)))
        splits = splits[rows.starts[part] : rows.starts[part + 1]]
        rows = rows.parts[part]
    elif isinstance(rows, ImageFiles) and recipe.kind == ClassificationRecipe.kind:
        paths = [path.partition("/") for path in rows.select(np.flatnonzero(splits != TEST)).paths]
        rows, splits = ImageFiles(rows.root / paths[0][0], [x[2] for x in paths]), splits[splits != TEST]
    if recipe.validation_share:
        rows, splits = Subset(rows, np.flatnonzero(splits != VALIDATION)), splits[splits != VALIDATION]
    if isinstance(recipe, ClassificationRecipe) and recipe.fraction < 1:
        rows = Subset(rows, np.flatnonzero(splits == TRAIN))
    return rows


# The rest of this file is the first release.


def _outline(rows: Rows) -> str:
    """Return the first release's fingerprint."""
    match rows:
        case Pack():
            return digest(rows.labels.astype("<f4"), rows.image_bytes.astype("<i4"))
        case ImageFiles():
            sizes = np.array([(rows.root / path).stat().st_size for path in rows.paths], "<i8")
            return digest("\0".join(rows.paths), sizes)
        case SoundFiles():
            return digest("\0".join(x.rpartition("/")[2] for x in rows.paths), rows.lengths.astype("<i8"))
        case Chain():
            return digest(*map(_outline, rows.parts))
        case Subset() if type(rows) is Subset:
            return digest(_outline(rows.whole), rows.indices.astype("<i8"))
        case Clips(lengths=lengths) | Images(lengths=lengths):  # type: ignore[misc]  # the latter, TFRecords
            return digest(lengths.astype("<i8"))
    return rows.fingerprint()  # of a user's own images, which always covered their content


def _uncut(noise: Noise) -> Rows:
    """Return the training noise as it was before sounds were cut to match the labelled ones."""
    if not isinstance(noise.train, Pieces):
        return noise.train
    sounds = noise.train.whole
    train, _ = hold_out(*(list(map(len, noise.files)) or [len(sounds)]))
    return sounds.select(train[train < len(sounds)])


def _as_first_read(inputs: T) -> T:
    old = copy.copy(inputs)
    if isinstance(old, ImageFiles):
        old.paths = [path for path in old.paths if _is_read(old.root, path, _FIRST_ENDINGS)]
    elif isinstance(old, Chain):
        Chain.__init__(old, list(map(_as_first_read, old.parts)))
    old.fingerprint = lambda: _outline(old)  # type: ignore[method-assign]
    return old


def _first_media(folder: Path, kind: str) -> list[str]:
    return [path for path in find_media(folder, kind)[0] if _is_read(folder, path, _FIRST_ENDINGS)]


def _is_listed(path: str) -> bool:
    return path.lower().endswith(_FIRST_LABELLED_ENDINGS) and "/." not in f"/{path}"


def _is_read(root: Path, path: str, endings: tuple[str, ...] = _FIRST_LABELLED_ENDINGS) -> bool:
    if not path.lower().endswith(endings):
        return False
    try:
        if kind_of(path) == SOUND:
            return soundfile.info(root / path).frames != UNKNOWN_LENGTH
        with Image.open(root / path, formats=_FIRST_IMAGE_FORMATS) as image:
            return image.format != "TIFF" or image.mode not in ("F", "I")
    except (OSError, ValueError, Image.DecompressionBombError, soundfile.SoundFileError):
        return False


def _first_samples(path: str) -> np.ndarray:
    """Return a sound as the first release decoded it. The hash of that decided the split."""
    with soundfile.SoundFile(path) as file:
        file.seek(0)
        return resampled(file.read(-1, "float32", True).mean(axis=1) * FULL_SCALE, file.samplerate, RATE)


def _first_listing(source: Path, choices: Choices) -> Examples:
    """List a user's data. It checks little, as the run's fingerprint shows whether the data is the same."""
    choices.refuse("--out holds a run of the first release, which keeps its own files and split")
    root = source if source.is_dir() else source.parent
    entries = _first_tree(source, choices) if source.is_dir() else _first_table(source)
    readable = [entry for entry in entries if _is_read(root, entry.path)]
    return examples_of(source, Reading("as the first release read it", readable))


def _first_tree(root: Path, choices: Choices) -> list[Entry]:
    media = list(filter(_is_listed, files_in(root, choices.passed_over)))
    kind = main_kind(media, root)
    rows = [path.split("/") for path in media if kind_of(path) == kind]
    depth = shared_depth(row[:-1] for row in rows)
    train = [row for row in rows if len(row) > depth + 1 and SPLITS.get(row[depth].lower()) == "train"]
    if train and 2 * sum(len(row) > depth + 2 for row in train) >= len(train):
        rows = [row for row in rows if len(row) > depth + 2 and row[depth].lower() in SPLITS]
        return [Entry(SPLITS[row[depth].lower()], composed(row[depth + 1]), "/".join(row)) for row in rows]
    return [Entry("", composed(row[depth]), "/".join(row)) for row in rows if len(row) > depth + 1]


def _first_table(file: Path) -> list[Entry]:
    def is_data(cells: list[str]) -> bool:
        return sum(map(bool, cells)) > 1 and any(map(kind_of, cells))

    rows = read_table(file, is_data)
    start = next((number for number, row in enumerate(rows) if is_data(row.cells)), None)
    if start is None:
        return []
    columns, finder = Columns(rows[start - 1].cells if start else [], rows[start:]), Finder.near(file)
    path_at = next(at for at, cell in enumerate(rows[start].cells) if kind_of(cell))
    others = [at for at in columns.filled if at != path_at]

    def titled(*titles: str) -> list[int]:
        return [at for at in others if columns.title(at) in titles]

    splits = titled(*SPLIT_TITLES)
    if not splits and len(others) > 1:
        splits = [at for at in others if {x.lower() for x in columns.values(at)} <= SPLITS.keys()]
    labels = titled("label") or titled(*LABEL_TITLES) or [at for at in others if at not in splits]
    entries = {}
    for number, cell in enumerate(columns.values(path_at) if labels else ()):
        path = finder.exactly(file.parent, cell)
        if path and _is_listed(Path(path).name):
            split = SPLITS.get(columns.values(splits[0])[number].lower(), "") if splits else ""
            entries[path] = Entry(split, composed(columns.values(labels[0])[number]), path)
    kind = main_kind(list(entries), file)
    return [entry for entry in entries.values() if kind_of(entry.path) == kind]
