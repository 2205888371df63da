"""The front door: `train`, `compare`, `load`, `gate` and `read_noise`.

A keyword has the name of its command's flag. Importing this module does not import TensorFlow.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, cast

from dbt_tf.data.layouts import Choices
from dbt_tf.faces.preset import is_for_people, train_people
from dbt_tf.options import is_export
from dbt_tf.recipes.methods import COMPARED
from dbt_tf.runs.folder import RunFolder
from dbt_tf.training import cluster, running
from dbt_tf.training.comparing import Series, default_folder
from dbt_tf.training.own_data import OwnData, Settings, preset_to_compare, preset_to_train, shared_job
from dbt_tf.utils.environment import random_state_kept, require_tensorflow, start_tensorflow
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.keywords import LabelledArrays, PathLike, as_paths, checked, path_of

if TYPE_CHECKING:
    import keras
    import tensorflow as tf

    from dbt_tf.deploy.model import GatedModel
    from dbt_tf.reporting.page import Summary


@checked
def train(
    data: PathLike,
    out: PathLike,
    *,
    preset: str | None = None,
    noise: PathLike | Iterable[PathLike] = (),
    outside: PathLike | Iterable[PathLike] = (),
    backbone: PathLike | None = None,
    method: str | None = None,
    gate_score: str | None = None,
    seed: int = 0,
    group: str | None = None,
    label_column: str | int | None = None,
    path_column: str | int | None = None,
    label_pattern: str | re.Pattern[str] | None = None,
    ignore_tables: bool = False,
    settings: Settings = (),
) -> GatedModel:
    """Train a classifier with a gate on labelled images or sounds, or a face recogniser, and return it.

    Args:
        data: A folder with a subfolder for each class or a table of labels in it, a table, or `tfds:NAME`.
        out: The run's folder, which gets `report.html`. The same call resumes a run that was cut short.
        preset: `pretrained`, the default, fits a linear layer on a frozen public network, and `finetune` then
            trains that. `small` and `large` train from scratch. A `method`, a `backbone` that is not from the
            hub, or a setting of training implies `small`. `faces` takes a folder of photos for each person.
        noise: Folders of background: unlabelled files of no class, for DBT's head. With those, `pretrained`
            needs only one class. For `faces`, photos without people.
        outside: Files of no class from another source, to test the gate on.
        backbone: `hf://OWNER/NAME` or its folder, one of ours or of `keras.applications`, or a `.keras` file.
            For `faces`, an `.onnx` or `.keras` face network instead of SFace.
        method: What is done with the noise: `dbt`, `baseline`, `outlier-exposure`, and so on.
        gate_score: `mahalanobis`, `react`, `knn`, `detector`, `softmax` or `energy`, instead of the preset's.
        seed: Runs that share a seed share their first weights, batches and augmentation.
        group: Keeps each speaker or scene on one side of the split: a column, or a pattern in the path.
        label_column, path_column: A table's columns, by title or number, if they are in doubt.
        label_pattern: A regular expression that takes the class from the path.
        ignore_tables: Reads the folders alone.
        settings: Changes to the preset, as in `{"flip": True}`. The reference lists them.

    Raises:
        ValueError: For a wrong file or keyword. The message names it, and the cause.

    Example:
        model = dbt_tf.train("photos", out="run")
        print(model.scores)
        model.predict("new.jpg")
    """
    choices = Choices.of(label_column, path_column, label_pattern, ignore_tables, group)
    job = shared_job(data, out, noise, choices, settings, backbone=backbone, gate_score=gate_score)
    if is_for_people(job, preset):
        return train_people(job, method, seed, as_paths(outside))
    own = OwnData(job, preset_to_train(job, preset, method), as_paths(outside))
    with random_state_kept():
        trained = running.run(own, own.single_job(method, seed)).with_networks()
    from dbt_tf.deploy.model import GatedModel

    return GatedModel(trained, own.score_outside(trained) if cluster.is_chief() else [])


@checked
def compare(
    data: PathLike,
    out: PathLike | None = None,
    *,
    preset: str | None = None,
    noise: PathLike | Iterable[PathLike] = (),
    outside: PathLike | Iterable[PathLike] = (),
    backbone: PathLike | None = None,
    methods: str | Sequence[str] = COMPARED,
    gate_score: str | None = None,
    seeds: int = 5,
    group: str | None = None,
    label_column: str | int | None = None,
    path_column: str | int | None = None,
    label_pattern: str | re.Pattern[str] | None = None,
    ignore_tables: bool = False,
    settings: Settings = (),
) -> Summary:
    """Train DBT, a baseline and rival methods with paired seeds, and return whether DBT helps on this data.

    It first says how long that will take. The other arguments are as for `train`.

    Args:
        out: The folder for the runs and `report.html`. The default is `runs/compare-NAME`.
        preset: The default is `small`, or for a backbone from the hub, `finetune`.
        methods: Those to run. The baseline and DBT always do.
        seeds: How many runs each method gets. Raising it later extends the comparison.

    Returns:
        The `verdict` in words, its `finding`, and the `results` with their intervals. Printing it shows all.

    Example:
        summary = dbt_tf.compare("photos", out="comparison", preset="finetune", methods="dbt")
        print(summary.verdict)
    """
    out = out or default_folder(path_of(data))
    choices = Choices.of(label_column, path_column, label_pattern, ignore_tables, group)
    job = shared_job(data, out, noise, choices, settings, backbone=backbone, gate_score=gate_score)
    own = OwnData(job, preset_to_compare(job, preset), as_paths(outside))
    with random_state_kept():
        return Series(own, [methods] if isinstance(methods, str) else methods, seeds).finish()


@checked
def load(run: PathLike, *, best: bool = False) -> GatedModel:
    """Return the model in a run's folder, or in one that `save` wrote.

    A run that has not finished gives its newest checkpoint, and is not disturbed. That model's gate is fitted
    now, on the run's data.

    Args:
        best: Takes the weights of the step with the highest validation accuracy, in the same way.

    An `.onnx` file from `export` gives a model that only predicts, and starts without TensorFlow.

    Raises:
        ValueError: If the folder holds no such model, or a damaged one.

    Example:
        model = dbt_tf.load("run")
        rows = model.predict(["new/1.jpg", "more_photos"])
    """
    if is_export(path_of(run)):
        from dbt_tf.deploy.exported import ExportedModel

        if best:
            raise InputError(f"--best: needs a run's folder. {run} holds one set of weights")
        return cast("GatedModel", ExportedModel(path_of(run)))  # so that a run's methods need no type check
    require_tensorflow()
    snapshot = RunFolder(path_of(run)).snapshot(best)
    start_tensorflow()
    from dbt_tf.deploy.model import GatedModel
    from dbt_tf.runs.trained import Trained

    if snapshot is None:
        return GatedModel(Trained.read(path_of(run)).with_networks())
    from dbt_tf.training.snapshots import read_snapshot

    return GatedModel(read_snapshot(snapshot))


@checked
def gate(
    model: keras.Model,
    *,
    train: LabelledArrays,
    validation: LabelledArrays,
    class_names: Sequence[str] | None = None,
    gate_score: str | None = None,
) -> GatedModel:
    """Return a copy of a fitted Keras classifier with a gate, which refuses what the model does not know.

    The copy takes the arrays that the model takes. The head of a `DBTModel` is its early exit.

    Args:
        model: A `DBTModel`, or a functional or Sequential model that ends in logits or in probabilities.
        train: `(x, y)`, or a batched dataset of those, that the model was fitted on. A few thousand rows do.
        validation: The same for inputs that it never saw. They set the thresholds: give 100 or more.
        class_names: The label of each output. The default is `train.class_names`, or the numbers.
        gate_score: `mahalanobis` (the default), `react`, `knn`, `detector`, `softmax` or `energy`.

    Raises:
        ValueError: For a model or data that does not fit. The message gives the cause.

    Example:
        gated = dbt_tf.gate(model, train=(x, y), validation=(x_val, y_val), class_names=["cat", "dog"])
        gated.predict(x_new)
        gated.export("model.onnx")
    """
    start_tensorflow()
    from dbt_tf.deploy.fitted import with_gate
    from dbt_tf.deploy.model import GatedModel

    return GatedModel(with_gate(model, train, validation, class_names, gate_score))


@checked
def read_noise(
    folders: PathLike | Iterable[PathLike],
    *,
    image_size: int | tuple[int, int] | None = None,
    seconds: float | None = None,
    seed: int = 0,
) -> tf.data.Dataset:
    """Return the noise in some folders as an unbatched dataset for `mix_noise`, shuffled anew each time.

    Give the labelled inputs the same preprocessing, as the head learns the easiest difference.

    Args:
        folders: Sets made by `data_prep`, or any folders of images or of sounds.
        image_size: For images, their side, or their height and width. They come as float32 RGB from 0 to 255.
        seconds: For sounds, the length of the clips that they are cut into. Those come as mono float32 from
            -1 to 1, at 16 kHz.

    Raises:
        ValueError: For a folder without such files, or with too many unreadable ones.

    Example:
        model.fit(dbt_tf.mix_noise(labelled_batches, dbt_tf.read_noise("noise", image_size=112)))
    """
    start_tensorflow(true_float32=False)
    from dbt_tf.data.pipeline.noise import noise_dataset

    return noise_dataset(as_paths(folders), image_size, seconds, seed)
