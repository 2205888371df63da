"""Scores a run of the preset `faces` on ordinary photos."""

import os
from collections import defaultdict
from dataclasses import replace

import numpy as np

from dbt_tf.data.inputs import open_inputs
from dbt_tf.data.layouts.entries import composed
from dbt_tf.data.screening import Screened
from dbt_tf.deploy.prediction import Row, names_of
from dbt_tf.evaluation.statistics import share
from dbt_tf.faces.enrolment import searcher_of
from dbt_tf.faces.gallery import list_with_strangers
from dbt_tf.faces.matching import SAME_PHOTO, UNKNOWN
from dbt_tf.faces.naming import namer_for
from dbt_tf.faces.prediction import rows_by_photo
from dbt_tf.gating.feeds import feed_of
from dbt_tf.gating.network import Network
from dbt_tf.gating.thresholds import as_asked, unseen
from dbt_tf.options import NamingOptions, Tests
from dbt_tf.runs.measurements import Evaluation
from dbt_tf.runs.trained import Trained
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.keywords import path_of

Outcomes = dict[str, list[bool]]  # by the name of a score, whether each photo or face counts for it


def score_people(trained: Trained, tests: Tests) -> list[Evaluation]:
    """Score `labelled`, a folder for each known person or stranger, and `outside`, photos without people."""
    if tests.labelled is None and tests.outside is None:
        return []
    if tests.inside is not None:
        raise InputError(f"--inside: {trained} takes real faces as --labelled, in a folder for each person")
    tests.choices.refuse("--labelled takes a folder for each person")
    namer, intake = namer_for(trained, NamingOptions()), feed_of(trained.recipe).intake
    network, evaluations = replace(as_asked(trained, tests.gate), namer=namer), []
    if tests.labelled is not None:
        if not isinstance(tests.labelled, str | os.PathLike):
            raise InputError("labelled: expected a folder that has a folder of photos for each person")
        albums = list_with_strangers(path_of(tests.labelled))
        if (own_name := composed(albums.root.resolve().name)) in namer.names:  # one person's own folder
            albums = replace(albums, owner=own_name).as_one()
        people = {str(albums.root / path): name for name, paths in albums.photos.items() for path in paths}
        photos = replace(open_inputs(list(people), intake), source=str(tests.labelled))
        new, warnings = unseen(trained, photos, "--labelled")
        evaluations.append(_scored(trained, "labelled", photos.select(new), network, people, warnings))
    if tests.outside is not None:
        photos = open_inputs(tests.outside, intake)
        evaluations.append(_scored(trained, "outside", photos, network, {}, []))
    return evaluations


def _scored(
    trained: Trained,
    name: str,
    photos: Screened,
    network: Network,
    people: dict[str, str],
    warnings: list[str],
) -> Evaluation:
    found = rows_by_photo(searcher_of(trained).each(photos.rows), network, ["embedding"])
    faces = dict(zip(names_of(photos.rows), (rows for _, rows in found), strict=True))
    assert network.namer is not None
    known = [name for name in network.namer.names if name != UNKNOWN]
    outcomes = _of_people(faces, people, set(known)) if people else _of_outside(faces)
    copies = len(faces) - len(outcomes["face_found"])
    if copies == len(faces):
        raise InputError(f"--labelled {photos.source}: all its photos are enrolled. Give new ones")
    if copies:  # such as crops of them, which have other thumbnails
        warnings = [*warnings, f"{photos.source}: left out {copies:,} photo(s) whose faces are enrolled."]
    scores = {f"{name}/{key}": (share(np.array(x)), len(x)) for key, x in outcomes.items() if x}
    evaluation = Evaluation(
        {key: score.value for key, (score, _) in scores.items()},
        {key: score.interval_text(f"of {count:,}") for key, (score, count) in scores.items()},
        {"warnings": warnings + _surprises(faces, people, known)},
        str(photos),
    )
    return trained.keep(f"{name}_photos", evaluation)


def _surprises(faces: dict[str, list[Row]], people: dict[str, str], known: list[str]) -> list[str]:
    """Return a warning if a photo of no known person got a name. Its folder may be misnamed or misplaced."""
    named = [
        (file, row["person"])
        for file, rows in faces.items()
        for row in rows
        if people.get(file) not in known and row["person"] not in (None, UNKNOWN)
    ]
    if not named:
        return []
    file, person = named[0]
    why = "whose folders have no enrolled person's name" if people else "that should show no people"
    return [f"{len(named):,} face(s) got a name in photos {why}, such as {person} in {file}."]


def _of_people(faces: dict[str, list[Row]], people: dict[str, str], known: set[str]) -> Outcomes:
    """A photo in which no face is found counts too: its person is not named."""
    outcomes = defaultdict(list)
    for file, rows in faces.items():
        if any(isinstance(x := row["similarity"], float) and x > SAME_PHOTO for row in rows):
            continue
        names, person = {row["person"] for row in rows} - {None, UNKNOWN}, people[file]
        outcomes["face_found"].append(bool(rows[0]["faces"]))
        if rows[0]["faces"]:
            outcomes["accepted"].append(any(row["accepted"] for row in rows))
        if person in known:
            outcomes["known_named"].append(person in names)
            outcomes["known_misnamed"].append(bool(names) and person not in names)
        else:
            outcomes["strangers_named"].append(bool(names))
    return outcomes


def _of_outside(faces: dict[str, list[Row]]) -> Outcomes:
    false_faces = [row for rows in faces.values() for row in rows if row["faces"]]
    return {
        "face_found": [bool(rows[0]["faces"]) for rows in faces.values()],
        "accepted": [bool(row["accepted"]) for row in false_faces],
        "named": [row["person"] != UNKNOWN for row in false_faces],
    }
