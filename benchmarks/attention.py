"""A rival of DBT's head: the same weights on Whisper's moments, learnt from the labels without noise."""

from collections.abc import Callable, Sequence

import keras
import numpy as np
from keras import layers, ops

from benchmarks.made_recordings import Sound
from dbt_tf.backbones import hub
from dbt_tf.backbones.blocks import PLACE_WEIGHTS
from dbt_tf.backbones.hub.transformer import mean_token
from dbt_tf.gating.linear_heads import classifier_weights
from dbt_tf.modeling.graph import flatten
from dbt_tf.modeling.split import cut_at

_EPOCHS = 15
_BATCH = 32


def attention_classifier(
    clips: Sequence[Sound], labels: Sequence[str]
) -> Callable[[Sequence[Sound]], list[str]]:
    """Train the weights with a softmax, and then fit the run's own kind of classifier. It is not tuned."""
    keras.utils.set_random_seed(0)
    names, numbers = np.unique(labels, return_inverse=True)
    moments_of = _moments()
    train = moments_of(clips)

    amplitudes, early, states = inputs = [keras.Input((None, x.shape[-1])) for x in train]
    heard = train[1][train[0][..., 0] > 0]
    standardised = layers.Normalization(mean=heard.mean(axis=0), variance=heard.var(axis=0))(early)
    chances = layers.Dense(1, "sigmoid", kernel_initializer="zeros")(standardised)
    pooled = keras.Model(inputs, mean_token(states, amplitudes * chances))
    model = keras.Model(inputs, layers.Dense(len(names))(layers.BatchNormalization()(pooled.output)))
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(train, numbers, batch_size=_BATCH, epochs=_EPOCHS, verbose=0)
    weights, _ = classifier_weights(np.asarray(pooled(train)), numbers, balance=True)

    def label(sounds: Sequence[Sound]) -> list[str]:
        logits = np.asarray(pooled(moments_of(sounds))) @ weights[:-1] + weights[-1]
        return names[logits.argmax(axis=1)].tolist()

    return label


def _moments() -> Callable[[Sequence[Sound]], list[np.ndarray]]:
    """Return what gives the amplitudes of sounds, their tokens at block 1, and those of all blocks."""
    checkpoint = hub.open_checkpoint("hf://openai/whisper-tiny")
    graph = flatten(hub.features(checkpoint, (None,), ignore_silence=True, with_places=True))
    taps = graph.after(cut_at(graph, PLACE_WEIGHTS)[0], graph.outputs).inputs
    trunk = graph.until([cut_at(graph, "block1")[0], *taps])

    def moments_of(sounds: Sequence[Sound]) -> list[np.ndarray]:
        padded, parts = keras.utils.pad_sequences(sounds, dtype="float32", padding="post"), []
        for start in range(0, len(padded), _BATCH):
            early, amplitudes, *states = trunk([ops.convert_to_tensor(padded[start : start + _BATCH])])
            parts.append([amplitudes, early, np.concatenate(states, axis=2)])
        return [np.concatenate(part) for part in zip(*parts, strict=True)]

    return moments_of
