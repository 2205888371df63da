"""A `small` face run without 30% of the people. Half of those validate it, and the others test it."""

import shutil
import sys
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
from dbt_tf.runs.finished import Run
from PIL import Image

import dbt_tf
from data_prep import background
from data_prep.aligning.reference import read_landmarks
from dbt_tf.data.examples import Labelled
from dbt_tf.data.folders import ImageFolder
from dbt_tf.data.formats.images import Images
from dbt_tf.data.formats.pairs import read_bin
from dbt_tf.data.inputs import open_inputs
from dbt_tf.deploy.model import GatedModel
from dbt_tf.deploy.prediction import Row
from dbt_tf.evaluation.embeddings import fold_accuracies, pair_distances, unit
from dbt_tf.evaluation.statistics import share
from dbt_tf.faces.alignment import Warped
from dbt_tf.faces.gallery import UNKNOWN
from dbt_tf.faces.people import open_people
from dbt_tf.options import FALSE_MATCH_RATE
from dbt_tf.runs.folder import RunFolder
from dbt_tf.utils.errors import InputError
from experiments import face_ms1mv2
from experiments.pretrained.trials import Trials
from experiments.shipping.exits import Figures, counted, exit_figures

_TESTED_SHARE = 0.15
_MIDDLE = 125  # of an LFW photo, where its subject is


def faces(trials: Trials) -> Figures:
    """Measure the exit on `lfw.bin`. A pair with a stopped face is judged to be of two people."""
    run, pairs = _trained(trials)[0], read_bin(trials.samples / "faces_small/lfw.bin")
    figures, answers = exit_figures(
        [run], [pairs.images], open_inputs(trials.objects()[1::2], run.recipe).rows
    )
    yield from figures
    accuracies = []
    for embeddings in (x["embedding"] for x in answers):
        whole = embeddings[pairs.pairs].any(axis=2).all(axis=1)
        distances = np.where(whole, pair_distances(embeddings, pairs.pairs), 4)
        accuracies.append(f"{fold_accuracies(distances, pairs.same).mean():.1%}")
    yield "accuracy on pairs", " to ".join(accuracies)


def gallery(trials: Trials) -> Figures:
    """Measure naming. Each half of the people is in turn the gallery, of one photo each, and strangers."""
    run, tested = _trained(trials)
    model, results = dbt_tf.load(run.path), dict[float, list[tuple[bool, str, str]]]()
    for half in (0, 1):
        for person in (known := tested[half::2]):
            (folder := trials.out / f"gallery-{half}" / person.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(min(person.iterdir()), folder)
        queries = [x for person in tested for x in sorted(person.iterdir())[person in known :]]
        for rate in (FALSE_MATCH_RATE, 0.1):
            rows = model.predict(queries, gallery=folder.parent, false_match_rate=rate)
            named = {row["file"]: row["person"] for row in sorted(rows, key=_off_centre, reverse=True)}
            results.setdefault(rate, []).extend(
                (x.parent in known, x.parent.name, str(named[str(x)] or "")) for x in queries
            )
    yield "people tested", str(len(tested))
    for rate, found in results.items():
        enrolled, own, given = map(np.array, zip(*found, strict=True))
        has_name = (given != UNKNOWN) & given.astype(bool)
        for figure, mask in {
            "known people named rightly": (given == own)[enrolled],
            "known people named wrongly": (has_name & (given != own))[enrolled],
            "strangers named": has_name[~enrolled],
        }.items():
            yield f"{figure}, at a rate of {rate:g}", f"{counted(mask)}; {share(mask).interval_text()}"
    for size in (2, 20):
        yield f"grey portraits, {size} people: strangers named", counted(_grey_strangers(trials, model, size))


def _grey_strangers(trials: Trials, model: GatedModel, size: int) -> np.ndarray:
    """Return which strangers get a name, in photos unlike the validation people's, for three galleries."""
    people, named = trials.classes("portraits"), []
    for photo in (photo for person in people for photo in person.glob("frontal_0[123]*")):
        (folder := trials.out / "grey" / photo.parent.name).mkdir(parents=True, exist_ok=True)
        Image.open(photo).convert("L").save(folder / photo.name)
    for start in (0, 20, 40):
        known, folder = people[start : start + size], trials.out / f"grey-{size}-{start}"
        for person in known:
            shutil.copytree(trials.out / "grey" / person.name, folder / person.name, dirs_exist_ok=True)
        rows = model.predict([trials.out / "grey" / x.name for x in people if x not in known], gallery=folder)
        named += [row["person"] != UNKNOWN for row in rows if row["faces"]]
    return np.array(named)


def _off_centre(row: Row) -> float:
    return float(np.linalg.norm(np.reshape(row["box"] or [0] * 4, (2, 2)).mean(axis=0) - _MIDDLE))


def _trained(trials: Trials) -> tuple[Run, list[Path]]:
    """Return the run, and the tested people's folders of raw photos. No photo of theirs gives noise."""
    people, folders = open_people(trials.samples / "faces_small").train, trials.classes("lfw_photos/images")
    several = [folder for folder in folders if len(list(folder.iterdir())) > 1]
    count = round(_TESTED_SHARE * people.classes)
    tested = [several[index] for index in np.random.default_rng(0).permutation(len(several))[:count]]
    data, noise, out = (trials.out / name for name in ("people", "mined", "faces"))
    if not RunFolder(out).finished():
        for index in np.flatnonzero(~np.isin(people.labels, _numbers(tested, people, trials))).tolist():
            (folder := data / str(people.labels[index])).mkdir(parents=True, exist_ok=True)
            (folder / f"{index}.jpg").write_bytes(people.rows.read(index))
        sources = [*(x for x in folders if x not in tested), *trials.objects()[::2]]
        flags = f"--preset small --set validation_share={count / (people.classes - count)}".split()
        with redirect_stdout(sys.stderr):
            background.main([*map(str, sources), "--out", str(noise), "--count", "3000"])
            face_ms1mv2.EXPERIMENT.main(
                ["--data", str(data), "--noise", str(noise), "--out", str(out), *flags]
            )
    return Run(out), tested


def _numbers(tested: list[Path], people: Labelled[Images], trials: Trials) -> list[int]:
    """Return the tested people's labels in the pack, which has no names, by matching crops of photos."""
    photos = ImageFolder(trials.samples / "lfw_photos/images")
    landmarks = read_landmarks(trials.samples / "lfw_photos/landmarks.txt", photos)
    chosen = np.array([photos.paths.index(f"{x.name}/{min(x.iterdir()).name}") for x in tested])
    ours, theirs = (
        unit(images.load(range(len(images)), 16).reshape(len(images), -1) - 127.5)
        for images in (Warped(photos, chosen, np.array([landmarks[x] for x in chosen])), people.rows)
    )
    if (likeness := ours @ theirs.T).max(axis=1).min() < 0.99:
        raise InputError(f"{photos.root}: has a photo that is not in faces_small")
    return people.labels[likeness.argmax(axis=1)].tolist()
