"""Rank-1 identification with distractors in the gallery (Table 2)."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dbt_tf.data.examples import Labelled
from dbt_tf.data.folders import ImageFolder
from dbt_tf.data.formats.images import Images, Subset
from dbt_tf.data.layouts import Choices
from dbt_tf.data.reading import checked_and_split
from dbt_tf.evaluation.embeddings import centres, unit
from dbt_tf.faces.matching import Search, search
from dbt_tf.faces.people import list_people, open_people
from dbt_tf.faces.protocols import FaceProtocol
from dbt_tf.faces.raw_photos import refuse_raw_photos
from dbt_tf.gating.runners import ImageRunner
from dbt_tf.paper.ijb import IJB
from dbt_tf.runs.examples import is_training_data, stored_examples
from dbt_tf.runs.measurements import Evaluation
from dbt_tf.runs.trained import Trained
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.fingerprints import digest

NAME = "distractors"


@dataclass(frozen=True)
class Lineup:
    """Who is searched for, and among whom. `features` gives those of the probes and of the gallery."""

    probe_people: np.ndarray
    gallery_people: np.ndarray
    features: Callable[[ImageRunner], tuple[np.ndarray, np.ndarray]]
    portraits: Images  # one image for each probe
    fingerprint: str


def ijb_lineup(root: Path) -> Lineup:
    ijb = IJB(root)
    gallery, probes = (np.array(list(people.items()), "<i8") for people in ijb.gallery_and_probes())

    def features(embed: ImageRunner) -> tuple[np.ndarray, np.ndarray]:
        pooled = ijb.pool(embed.batches(ijb.faces, add_mirror=True))
        return pooled[probes[:, 0]], pooled[gallery[:, 0]]

    portraits = Subset(ijb.faces, np.unique(ijb.templates, return_index=True)[1][probes[:, 0]])
    return Lineup(
        probes[:, 1], gallery[:, 1], features, portraits, digest(ijb.fingerprint(), gallery, probes)
    )


def folder_lineup(gallery_root: Path, probe_root: Path) -> Lineup:
    """Read a folder per person of each. A person's gallery images make one template; a probe is one image."""
    known, asked = open_people(gallery_root), open_people(probe_root)
    gallery, names, probes, probe_names = known.train, known.class_names, asked.train, asked.class_names
    if not (names and probe_names):
        raise InputError("--gallery and --probes: expected a folder for each person. A pack has no names")
    if absent := sorted(set(probe_names) - set(names)):
        raise InputError(f"{probe_root / absent[0]}: has no folder of its name in {gallery_root}")
    refuse_shared(gallery.rows, probes.rows, "both in the gallery and a probe")
    return _image_lineup(gallery, probes.rows, np.searchsorted(names, probe_names)[probes.labels])


def people_lineup(people: Labelled) -> Lineup:
    """Take each person's first image as the gallery, and the others as probes."""
    first = np.zeros(len(people.labels), bool)
    first[np.unique(people.labels, return_index=True)[1]] = True
    return _image_lineup(people.select(first), people.select(~first).rows, people.labels[~first])


def refuse_shared(few: Images, many: Images, consequence: str) -> None:
    """Refuse a file that is in both collections. The same picture saved anew is not found."""
    known = {hashlib.sha256(few.read(index)).digest(): index for index in range(len(few))}
    for index in range(len(many)):
        if (same := known.get(hashlib.sha256(many.read(index)).digest())) is not None:
            raise InputError(f"{few.name(same)}: is the same file as {many.name(index)}, so {consequence}")


class Distractors(FaceProtocol):
    name = NAME

    def __init__(self, lineup: Lineup, folder: Path) -> None:
        self.lineup, self.images = lineup, ImageFolder(folder, whole=True)
        self.fingerprint, self.size = digest(lineup.fingerprint, self.images.fingerprint()), len(self.images)

    def evaluate(self, embed: ImageRunner) -> Evaluation:
        lineup, distractors = self.lineup, unit(embed(self.images, add_mirror=True))
        probes, gallery = lineup.features(embed)
        found = search(probes, lineup.probe_people, gallery, lineup.gallery_people, distractors)
        metrics = {f"{NAME}/rank1": found.hits, f"{NAME}/rank1_without": found.right}
        sizes = f"{len(probes):,} probes, {len(gallery):,} in the gallery, {len(distractors):,} distractors"
        return Evaluation(
            {name: float(hits.mean()) for name, hits in metrics.items()},
            {f"{NAME}/rank1": sizes},
            {name: values.tolist() for name, values in found._asdict().items()},
        )


def outcomes(evaluation: Evaluation) -> Search:
    return Search(**{name: np.array(values) for name, values in evaluation.details.items()})


def hits_on_hard_subset(evaluation: Evaluation, baseline: Evaluation) -> np.ndarray:
    """Return the hits among the probes whose best match, for `baseline`, is a distractor."""
    return outcomes(evaluation).hits[outcomes(baseline).distractor >= 0]


def _image_lineup(gallery: Labelled, probes: Images, probe_people: np.ndarray) -> Lineup:
    def features(embed: ImageRunner) -> tuple[np.ndarray, np.ndarray]:
        templates = centres(embed.batches(gallery.rows, add_mirror=True), gallery.labels)
        return unit(embed(probes, add_mirror=True)), templates

    refuse_raw_photos(gallery.rows)
    refuse_raw_photos(probes)
    fingerprint = digest(gallery.fingerprint(), probes.fingerprint(), probe_people.astype("<i4"))
    return Lineup(probe_people, np.arange(gallery.classes), features, probes, fingerprint)


def held_out_people(data: Path, runs: Sequence[Trained]) -> Labelled:
    """Return the people in `data` that each of `runs` set aside for validation."""
    listed, held_out = functools.cache(lambda: list_people(data)), []
    for run in runs:
        if not run.recipe.validation_share:
            raise InputError(f"--held-out: {run.path} set nobody aside, as its validation_share is 0")
        stored = stored_examples(run.folder, data, (), Choices(passed_over=(run.folder.path,)), listed)
        examples = checked_and_split(stored or listed(), run.recipe)
        if not is_training_data(run.folder, examples):
            raise InputError(f"--held-out {data}: is not the data that {run.path} was trained on")
        held_out.append(examples.parts["validation"])
        if len(held_out[-1].labels) != len(held_out[0].labels):
            raise InputError(f"--held-out: {runs[0].path} and {run.path} set other people aside")
    return held_out[0]
