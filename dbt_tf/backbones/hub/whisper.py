"""The encoder of Whisper (Radford et al. 2023), with its log-mel spectrogram, for up to 30 s of sound."""

import keras
import numpy as np
from keras import KerasTensor, layers, ops
from numpy.typing import NDArray

from dbt_tf.backbones.hub.checkpoint import Checkpoint
from dbt_tf.backbones.hub.transformer import (
    BlockKeys,
    activation,
    apply_with_weights,
    block,
    layer_norm,
    mean_token,
    place_weights,
)
from dbt_tf.utils.errors import InputError

_RATE = 16_000
_WINDOW = 400
_HOP = 160
_LEAST_POWER = 1e-10
_KEYS = BlockKeys(
    norms=("self_attn_layer_norm", "final_layer_norm"),
    attention=("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "self_attn.out_proj"),
    feed_forward=("fc1", "fc2"),
)


def whisper(
    checkpoint: Checkpoint,
    shape: tuple[int | None, ...],
    ignore_silence: bool = False,
    with_places: bool = False,
) -> keras.Model:
    """Build Whisper's encoder. Its output concatenates the mean over time of each block's hidden state.

    All blocks count, because early ones describe the sound and late ones the words. The original pads every
    sound to 30 s. This one cuts the table of positions to the sound instead.

    Args:
        ignore_silence: Zeros at the end of a waveform have no effect, so sounds can be padded to one batch.
            The means weight each moment by its amplitude, so that pauses do not dilute them.
        with_places: Lets DBT's head weight those means.
    """
    config = checkpoint.config
    table = checkpoint["encoder.embed_positions.weight"]
    max_samples = 2 * _HOP * len(table)
    if len(shape) != 1 or (shape[0] and not _WINDOW <= shape[0] <= max_samples):
        raise InputError(
            f"{checkpoint.name}: takes sound, as (None,) or up to ({max_samples},) samples, not {shape}"
        )
    waveform = keras.Input(shape, name="waveform")
    heard = waveform[:, :max_samples]  # the table has no later positions
    power = _mel_power(heard, config["num_mel_bins"], zeros_follow=ignore_silence)
    mask = amplitudes = None
    if ignore_silence:
        mask = _frame_mask(heard, power)
        power *= mask
        amplitudes = (ops.sqrt(ops.sum(power, axis=2, keepdims=True) + _LEAST_POWER) * mask)[:, ::2]
    x = _log_scale(power)
    for name, stride in (("conv1", 1), ("conv2", 2)):
        kernel = checkpoint[f"encoder.{name}.weight"]
        bias = checkpoint[f"encoder.{name}.bias"]
        if mask is not None:
            x, mask = x * mask, mask[:, ::stride]
        x = layers.ZeroPadding1D(1, name=f"{name}_pad")(x)
        convolution = layers.Conv1D(len(bias), 3, stride, activation="gelu", name=name)
        x = apply_with_weights(convolution, x, kernel.T, bias)
    frame_numbers = _count_along(x[:, :, 0]) - 1
    embedding = layers.Embedding(*table.shape, trainable=False, name="positions")
    x = layers.Add(name="embeddings")([x, apply_with_weights(embedding, frame_numbers, table)])

    if with_places:
        amplitudes = place_weights(ops.ones_like(x[:, :, :1]) if amplitudes is None else amplitudes)

    heads = config["encoder_attention_heads"]
    activate = activation(checkpoint, "activation_function")
    states = []
    for index in range(config["encoder_layers"]):
        states.append(x)
        x = block(x, checkpoint, index + 1, f"encoder.layers.{index}.", _KEYS, heads, activate, mask)
    states.append(layer_norm(x, checkpoint, "final_norm", "encoder.layer_norm"))
    features = ops.concatenate([mean_token(state, amplitudes) for state in states], axis=1)
    return keras.Model(waveform, features, name="whisper")


def _mel_power(waveform: KerasTensor, bands: int, zeros_follow: bool) -> KerasTensor:
    """Return the mel spectrogram, in shape (batch, frames, bands).

    The Fourier transform is a convolution, as TFLite and ONNX have none of this length. Its last windows
    reach past the end, where they see zeros if `zeros_follow`, or else the waveform's mirror image.
    """
    fixed = {"use_bias": False, "trainable": False, "dtype": "float32"}
    basis = np.fft.rfft(np.diag(np.hanning(_WINDOW + 1)[:-1]))
    x = ops.pad(waveform, [(0, 0), (_WINDOW // 2, 0 if zeros_follow else _WINDOW // 2)], mode="reflect")
    if zeros_follow:
        x = ops.pad(x, [(0, 0), (0, _WINDOW // 2)])
    fourier = layers.Conv1D(2 * basis.shape[1], _WINDOW, _HOP, name="fourier", **fixed)
    x = apply_with_weights(fourier, ops.expand_dims(x, 2), np.hstack([basis.real, basis.imag])[:, None])
    x = x[:, :-1]  # Whisper drops the last frame
    # The filters are repeated, so that they sum the squares of the real and of the imaginary parts.
    mel = layers.Dense(bands, name="mel", **fixed)
    return apply_with_weights(mel, ops.square(x), np.tile(_mel_filters(bands), (2, 1)))


def _log_scale(power: KerasTensor) -> KerasTensor:
    """Return Whisper's logarithm of a spectrogram, which keeps the top 80 dB."""
    x = ops.log(ops.maximum(power, _LEAST_POWER)) / float(np.log(10))
    x = ops.maximum(x, ops.max(x, axis=(1, 2), keepdims=True) - 8)
    return layers.Rescaling(1 / 4, 1, dtype="float32", name="log_mel")(x)


def _frame_mask(waveform: KerasTensor, frames: KerasTensor) -> KerasTensor:
    """Return 1 for the first frame and for each that ends before the waveform's final zeros, else 0."""
    is_sound = ops.cast(ops.not_equal(waveform, 0), "int32")
    length = ops.max(_count_along(waveform) * is_sound, axis=1, keepdims=True)
    kept = _count_along(frames[:, :, 0]) * _HOP <= ops.maximum(length, _HOP)
    return ops.expand_dims(ops.cast(kept, "float32"), 2)


def _count_along(rows: KerasTensor) -> KerasTensor:
    """Return 1, 2, 3 and so on along each row."""
    return ops.cumsum(ops.ones_like(rows, "int32"), axis=1)


def _mel_filters(bands: int) -> NDArray[np.float64]:
    """Return triangular filters of equal area on Slaney's scale, which is linear up to 1 kHz, or 15 mel."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(_RATE / 2 / 1000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(step * (mels - 15)))
    frequencies = np.fft.rfftfreq(_WINDOW, 1 / _RATE)
    filters = [
        np.interp(frequencies, [low, peak, high], [0, 2 / (high - low), 0])
        for low, peak, high in np.lib.stride_tricks.sliding_window_view(edges, 3)
    ]
    return np.stack(filters, axis=1)
