"""Adds noise to labelled batches."""

import math
from typing import TypeAlias

import keras
import tensorflow as tf
from numpy.typing import ArrayLike

from dbt_tf.modeling.batch import LABELLED, NOISE, noise_rows
from dbt_tf.modeling.py_datasets import from_py_dataset

# A model's inputs and their specs are nested alike, as `tf.nest` takes them.
Inputs: TypeAlias = tf.Tensor | tuple[tf.Tensor, ...] | dict[str, tf.Tensor]
InputSpec: TypeAlias = tf.TensorSpec | tuple[tf.TensorSpec, ...] | dict[str, tf.TensorSpec]
Batch: TypeAlias = tuple[Inputs, ...]
NoiseExamples: TypeAlias = tf.data.Dataset | ArrayLike | dict[str, ArrayLike]


def mix_noise(
    labelled_batches: tf.data.Dataset | keras.utils.PyDataset,
    noise_examples: NoiseExamples,
    ratio: float = 0.5,
    *,
    seed: int = 0,
) -> tf.data.Dataset:
    """Add noise to each batch, for `DBTModel.fit`. An epoch keeps the labelled rows that it had.

    Args:
        labelled_batches: A batched dataset or a `PyDataset` of `(x, y)` or `(x, y, sample_weight)`, without
            noise rows. Unless its batch size is static, it is opened once more, to read that size.
        noise_examples: Inputs without labels, preprocessed as `x` is: an array, or an unbatched dataset.
            For several inputs, give a list or dictionary of arrays.
            They repeat as needed. An array is shuffled anew for each epoch. A dataset starts over with each
            epoch, so shuffle it if it holds more than an epoch uses.
        ratio: Noise rows per labelled row. Each batch gets at least one, unless this is 0.
        seed: Seeds the shuffling of an array, and of a `PyDataset`'s batches.

    Returns:
        Batches whose `x` is `{"labelled": x, "noise": noise}`. As a tensor of its own, noise spreads evenly
        over replicas and keeps shapes static.

    Example:
        model.fit(mix_noise(train.batch(128), background_images, ratio=0.5), epochs=10)
    """
    if not 0 <= ratio < math.inf:
        raise ValueError(f"`ratio` must be 0 or more. Received: ratio={ratio}")
    full_rows = None
    if isinstance(source := labelled_batches, keras.utils.PyDataset):
        labelled_batches, full_rows = from_py_dataset(source, seed), len(keras.tree.flatten(source[0])[0])
    spec = getattr(labelled_batches, "element_spec", None)
    if not isinstance(spec, tuple) or len(spec) not in (2, 3):
        raise ValueError(
            "`labelled_batches` must be a batched tf.data.Dataset or a PyDataset, of (x, y) or "
            f"(x, y, sample_weight). Received: {spec or type(labelled_batches).__name__}. For arrays, use "
            "tf.data.Dataset.from_tensor_slices((x, y)).batch(n). In other data, give noise the label -1."
        )
    if ratio == 0:
        return labelled_batches

    noise = _as_dataset(noise_examples, spec[0], seed)
    _check_noise(noise, spec[0])
    static_rows = tf.nest.flatten(spec[0])[0].shape[0]
    full_rows = full_rows or static_rows or _first_batch_rows(labelled_batches)
    count = noise_rows(full_rows, ratio)
    noise_batches = noise.repeat().batch(count, drop_remainder=True)
    if static_rows:
        return attach_noise(labelled_batches, noise_batches)

    def in_proportion(batch: Batch, noise_batch: Inputs) -> Batch:
        rows = tf.shape(tf.nest.flatten(batch)[0])[0]
        kept = (count * rows + full_rows - 1) // full_rows  # rounded up
        return _attach(batch, tf.nest.map_structure(lambda x: x[:kept], noise_batch))

    return _zip(labelled_batches, noise_batches).map(in_proportion)


def attach_noise(labelled_batches: tf.data.Dataset, noise_batches: tf.data.Dataset) -> tf.data.Dataset:
    """Do as `mix_noise` does, with noise that is already batched and lasts as long as the labelled data."""
    return _zip(labelled_batches, noise_batches).map(_attach)


def _attach(batch: Batch, noise: Inputs) -> Batch:
    x, *rest = batch
    return ({LABELLED: x, NOISE: noise}, *rest)


def _zip(labelled_batches: tf.data.Dataset, noise_batches: tf.data.Dataset) -> tf.data.Dataset:
    zipped = tf.data.Dataset.zip(labelled_batches, noise_batches)
    # Noise of unknown length would hide the length of an epoch from the progress bar.
    batches = labelled_batches.cardinality()
    if batches >= 0 and zipped.cardinality() != batches:
        zipped = zipped.apply(tf.data.experimental.assert_cardinality(batches))
    return zipped


def _as_dataset(examples: NoiseExamples, batch_spec: InputSpec, seed: int) -> tf.data.Dataset:
    if not isinstance(examples, tf.data.Dataset):
        if isinstance(examples, list) and isinstance(batch_spec, tuple):
            examples = tuple(examples)  # one array for each input. tf.data would stack a list
        if isinstance(examples, tuple | dict):
            rows = [len(array) for array in tf.nest.flatten(examples)]
            if len(set(rows)) > 1:
                raise ValueError(
                    f"The arrays in `noise_examples` must be equally long. Received: {rows} rows"
                )
        examples = tf.data.Dataset.from_tensor_slices(examples)
        examples = examples.shuffle(max(len(examples), 1), seed=seed)
    if examples.cardinality() <= 0 and not list(examples.take(1)):
        raise ValueError("`noise_examples` is empty.")
    return examples


def _check_noise(noise: tf.data.Dataset, batch_spec: InputSpec) -> None:
    wanted, found = tf.nest.flatten(batch_spec), tf.nest.flatten(noise.element_spec)
    if len(wanted) != len(found):
        raise ValueError(
            f"`noise_examples` must hold the {len(wanted)} input(s) of a labelled batch, without labels. "
            f"Received: {noise.element_spec}"
        )
    for batch, example in zip(wanted, found, strict=True):
        if not batch.shape[1:].is_compatible_with(example.shape):
            raise ValueError(
                f"Labelled batches have shape {batch.shape}, so a noise example must have shape "
                f"{batch.shape[1:]}. Received: {example.shape}. Batch the labelled data, but not the noise."
            )
        if batch.dtype.is_floating != example.dtype.is_floating:
            raise ValueError(
                f"Labelled inputs are {batch.dtype.name} but noise is {example.dtype.name}. Preprocess both "
                "alike, or the detector will only learn the difference in scale."
            )


def _first_batch_rows(batches: tf.data.Dataset) -> int:
    for batch in batches.take(1):
        return len(tf.nest.flatten(batch)[0])
    raise ValueError("`labelled_batches` is empty.")
