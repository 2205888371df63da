"""The encoder of Whisper (Radford et al. 2023), with its log-mel spectrogram, for up to 30 s of sound."""

from typing import Any

import keras
import numpy as np
from keras import layers, ops

from dbt_tf.backbones.hub.checkpoint import Checkpoint
from dbt_tf.backbones.hub.transformer import Block, activation, block, loaded, norm
from dbt_tf.utils.errors import InputError

_RATE, _WINDOW, _HOP = 16_000, 400, 160
_KEYS = Block(
    ("self_attn_layer_norm", "final_layer_norm"),
    ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "self_attn.out_proj"),
    ("fc1", "fc2"),
)


def whisper(checkpoint: Checkpoint, shape: tuple[Any, ...]) -> keras.Model:
    """Gives each block's mean over time, side by side: early blocks hear the sound, and late ones the words.

    The original pads every sound to 30 s. This one cuts the table of positions to the sound instead.
    """
    config, table = checkpoint.config, checkpoint["encoder.embed_positions.weight"]
    most = 2 * _HOP * len(table)
    if len(shape) != 1 or not _WINDOW <= (shape[0] or _WINDOW) <= most:
        raise InputError(
            f"{checkpoint.name}: takes sound, as (None,) or up to ({most},) samples, not {shape}"
        )
    waveform = keras.Input(shape, name="waveform")
    x = _log_mel(waveform, config["num_mel_bins"])
    for stride in (1, 2):
        kernel, bias = (checkpoint[f"encoder.conv{stride}.{name}"] for name in ("weight", "bias"))
        convolution = layers.Conv1D(len(bias), 3, stride, activation="gelu", name=f"conv{stride}")
        x = loaded(convolution, layers.ZeroPadding1D(1, name=f"conv{stride}_pad")(x), kernel.T, bias)
    places = ops.cumsum(ops.ones_like(x[:, :, 0], "int32"), axis=1) - 1
    positions = loaded(layers.Embedding(*table.shape, trainable=False, name="positions"), places, table)
    states = [layers.Add(name="embeddings")([x, positions])]
    heads, activate = config["encoder_attention_heads"], activation(checkpoint, "activation_function")
    for index in range(config["encoder_layers"]):
        states.append(
            block(states[-1], checkpoint, index + 1, f"encoder.layers.{index}.", _KEYS, heads, activate)
        )
    states[-1] = norm(states[-1], checkpoint, "final_norm", "encoder.layer_norm")
    return keras.Model(
        waveform, ops.concatenate([ops.mean(x, axis=1) for x in states], axis=1), name="whisper"
    )


def _log_mel(waveform: Any, bands: int) -> Any:
    """The Fourier transform is a convolution, as TFLite and ONNX have none of this length."""
    basis = np.fft.rfft(np.diag(np.hanning(_WINDOW + 1)[:-1]))
    fixed: dict[str, Any] = {"use_bias": False, "trainable": False, "dtype": "float32"}
    x = ops.expand_dims(ops.pad(waveform, [(0, 0), (_WINDOW // 2, _WINDOW // 2)], mode="reflect"), 2)
    fourier = layers.Conv1D(2 * basis.shape[1], _WINDOW, _HOP, name="fourier", **fixed)
    x = loaded(fourier, x, np.hstack([basis.real, basis.imag])[:, None])[:, :-1]
    x = loaded(layers.Dense(bands, name="mel", **fixed), ops.square(x), np.tile(_mel_filters(bands), (2, 1)))
    x = ops.log(ops.maximum(x, 1e-10)) / float(np.log(10))
    x = ops.maximum(x, ops.max(x, axis=(1, 2), keepdims=True) - 8)
    return layers.Rescaling(1 / 4, 1, dtype="float32", name="log_mel")(x)


def _mel_filters(bands: int) -> np.ndarray:
    """Triangles of equal area on Slaney's scale, which is linear up to 1 kHz, or 15 mel."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(_RATE / 2 / 1000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(step * (mels - 15)))
    frequencies, corners = (
        np.fft.rfftfreq(_WINDOW, 1 / _RATE),
        np.lib.stride_tricks.sliding_window_view(edges, 3),
    )
    return np.stack([np.interp(frequencies, x, [0, 2 / (x[2] - x[0]), 0]) for x in corners], axis=1)
