"""Tiny models with random weights, as folders in Hugging Face's format."""

import json

import numpy as np
from safetensors.numpy import save_file

WIDTH, BLOCKS = 16, 2


def write(folder, config, preprocessing, layers, tables):
    rng = np.random.default_rng(0)
    tensors = {name: rng.normal(0, 0.3, shape) for name, shape in tables.items()}
    for name, shape in layers.items():
        tensors[f"{name}.weight"] = rng.normal(len(shape) == 1, np.prod(shape[1:] or 100) ** -0.5, shape)
        tensors[f"{name}.bias"] = rng.normal(0, 0.1, shape[0])
    folder.mkdir(exist_ok=True)
    save_file({name: x.astype(np.float32) for name, x in tensors.items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "preprocessor_config.json").write_text(json.dumps(preprocessing))
    return folder


def blocks(prefix, norms, denses):
    shapes = dict.fromkeys(norms.split(), (WIDTH,)) | dict.fromkeys(denses.split(), (WIDTH, WIDTH))
    return {f"{prefix}.{number}.{name}": shape for number in range(BLOCKS) for name, shape in shapes.items()}


def write_dinov2(folder):
    attention = " ".join(f"attention.attention.{name}" for name in ("query", "key", "value"))
    layers = blocks("encoder.layer", "norm1 norm2", f"{attention} attention.output.dense mlp.fc1 mlp.fc2")
    layers |= {"layernorm": (WIDTH,), "embeddings.patch_embeddings.projection": (WIDTH, 3, 42, 42)}
    tables = {"embeddings.cls_token": (1, 1, WIDTH), "embeddings.position_embeddings": (1, 5, WIDTH)}
    tables |= {f"encoder.layer.{n}.layer_scale{m}.lambda1": (WIDTH,) for n in range(BLOCKS) for m in (1, 2)}
    config = {"model_type": "dinov2", "patch_size": 42, "num_hidden_layers": BLOCKS, "num_attention_heads": 2}
    return write(folder, config, {"image_mean": [0.5, 0.4, 0.3], "image_std": [0.2] * 3}, layers, tables)


def write_whisper(folder):
    attention = " ".join(f"self_attn.{name}_proj" for name in ("q", "k", "v", "out"))
    layers = blocks("encoder.layers", "self_attn_layer_norm final_layer_norm", f"{attention} fc1 fc2")
    layers |= {
        "encoder.layer_norm": (WIDTH,),
        "encoder.conv1": (WIDTH, 20, 3),
        "encoder.conv2": (WIDTH, WIDTH, 3),
    }
    config = {
        "model_type": "whisper",
        "num_mel_bins": 20,
        "encoder_layers": BLOCKS,
        "encoder_attention_heads": 2,
    }
    return write(folder, config, {}, layers, {"encoder.embed_positions.weight": (1500, WIDTH)})
