"""Print versions and devices, train one tiny step on each, and say why a GPU may not be seen.

    dbt-tf doctor

The exit status is 1 if a step fails.
"""

from __future__ import annotations

import argparse
import os
import platform
import shutil
import subprocess
import sys
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from dbt_tf.utils.environment import start_tensorflow
from dbt_tf.utils.errors import shortened

if TYPE_CHECKING:
    import tensorflow as tf


_CUDNN = "nvidia-cudnn-cu12"
_PACKAGES = ("dbt-tf", "tensorflow", "keras", "numpy", "opencv-python-headless", _CUDNN, "nvidia-nccl-cu12")
_OLD_CAPABILITIES = ("6.0", "6.1", "7.0")  # Pascal and Volta, which cuDNN 9.11 dropped
_LEAST_DRIVER = 525  # for CUDA 12
_LEAST_DRIVER_FOR_PTX = 555  # from the H100 on, the driver compiles most kernels, which are in PTX 8.5
_LAST_OLD_DRIVER = 580
_OLD_CARDS = f"A V100 or an older card needs a driver of release {_LAST_OLD_DRIVER} or earlier."


def add_flags(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def main(_: argparse.Namespace) -> None:
    for name, version in versions().items():
        print(name, version, flush=True)
    start_tensorflow()
    import tensorflow as tf

    from dbt_tf.training.devices import mirrored

    gpus = tf.config.list_physical_devices("GPU")
    trials = {"CPU": tf.distribute.OneDeviceStrategy("CPU:0")}
    for number, gpu in enumerate(gpus):
        name = tf.config.experimental.get_device_details(gpu).get("device_name", "unnamed")
        trials[f"GPU {number} ({name})"] = tf.distribute.OneDeviceStrategy(f"GPU:{number}")
    if len(gpus) > 1:
        trials["all GPUs together"] = mirrored("GPU", len(gpus))
    print()
    passed = [_try_a_step(name, strategy) for name, strategy in trials.items()]
    if not gpus:
        print("\nTensorFlow sees no GPU.")
    for cause in causes(Host.inspect(tf.test.is_built_with_cuda(), len(gpus))):
        print(f"- {cause}")
    if not all(passed):
        sys.exit(1)


def _try_a_step(name: str, strategy: tf.distribute.Strategy) -> bool:
    """Take a step of the experiments' own loop, with its input pipeline and its optimiser."""
    import numpy as np
    import tensorflow as tf

    from dbt_tf.data.examples import TRAIN, Examples
    from dbt_tf.data.formats.images import Pixels
    from dbt_tf.data.noise.sets import Noise
    from dbt_tf.recipes.recipe import ClassificationRecipe
    from dbt_tf.training import estimate, loop
    from dbt_tf.training.devices import Devices
    from dbt_tf.training.tasks.images import ImageTask

    rows, devices = 4 * strategy.num_replicas_in_sync, Devices(strategy)
    images = Pixels(list(np.random.default_rng(0).integers(256, size=(rows, 8, 8, 3), dtype=np.uint8)))
    data = Examples(Path(), images, np.arange(rows, dtype=np.int32) % 2, np.full(rows, TRAIN, np.uint8))
    recipe = ClassificationRecipe(backbone="resnet8", image_size=8, batch_size=rows)
    task = ImageTask(recipe, cast("Examples[Any]", data), Noise(images, images))
    try:
        ((loss, _),) = estimate.first_steps(task, loop.prepare(task, None, devices), devices, count=1)
        problem = "" if np.isfinite(loss) else f"its loss is {loss}"
    except tf.errors.OpError as error:
        problem = " ".join(error.message.split())[-300:]
    print(f"{name}: a training step {f'failed: {problem}' if problem else 'worked'}", flush=True)
    return not problem


def versions() -> dict[str, str]:
    system = {"python": platform.python_version(), "system": platform.platform()}
    return system | {name: _version(name) or "not installed" for name in _PACKAGES}


@dataclass(frozen=True)
class Host:
    """`cards` has each one's name, driver and compute capability. It is None without `nvidia-smi`."""

    system: str
    cuda_build: bool
    gpus_seen: int
    cudnn: str | None
    cards: list[list[str]] | None
    driver_error: str
    visible: str | None

    @classmethod
    def inspect(cls, cuda_build: bool, gpus_seen: int) -> Host:
        cards, error = None, ""
        if program := shutil.which("nvidia-smi"):
            query = [program, "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader"]
            try:
                done = subprocess.run(query, capture_output=True, text=True, timeout=30)
                error = " ".join((done.stdout + done.stderr).split()) if done.returncode else ""
                cards = [line.rsplit(", ", 2) for line in done.stdout.splitlines() if line.count(", ") >= 2]
            except subprocess.TimeoutExpired:
                error = "it does not answer"
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        return cls(platform.system(), cuda_build, gpus_seen, _version(_CUDNN), cards, error, visible)


def causes(host: Host) -> list[str]:
    found = []
    cudnn = tuple(map(int, host.cudnn.split(".")[:2])) if host.cudnn else ()
    old = [name for name, _, capability in host.cards or () if capability in _OLD_CAPABILITIES]
    if old and cudnn >= (9, 11):
        found.append(f"cuDNN {host.cudnn} does not support the {old[0]}. In the clone: pip install '.[v100]'")
    for name, driver, capability in (host.cards or ())[:1]:  # such a GPU is seen, and fails on a step
        is_new = capability.partition(".")[0] in map(str, range(9, 100))
        if is_new and int(driver.partition(".")[0]) < _LEAST_DRIVER_FOR_PTX:
            found.append(f"The driver is {driver}, and the {name} needs {_LEAST_DRIVER_FOR_PTX} or newer.")
    if host.gpus_seen:
        if len(host.cards or ()) > host.gpus_seen and host.visible is not None:
            found.append(f"CUDA_VISIBLE_DEVICES={host.visible} hides some of the GPUs.")
        return found
    if not host.cuda_build:
        hint = {"Windows": "On Windows, use WSL 2.", "Linux": "Install tensorflow, not tensorflow-cpu."}
        return [f"This build of TensorFlow has no CUDA. {hint.get(host.system, '')}".strip()]
    if host.visible is not None:
        found.append(f"CUDA_VISIBLE_DEVICES is {host.visible!r}, which may name no GPU. Unset it to use all.")
    if host.driver_error:
        advice = f"After a driver's update, reboot. {_OLD_CARDS}"  # a later one does not even list the card
        found.append(f"nvidia-smi fails ({shortened(host.driver_error, 200)}). {advice}")
    elif host.cards is None:
        found.append(
            "nvidia-smi is missing, so there is no NVIDIA GPU or no driver. A container needs --gpus all, "
            "and NVIDIA's Container Toolkit on its host."
        )
    elif host.cards:
        release = int((driver := host.cards[0][1]).partition(".")[0])
        if release < _LEAST_DRIVER:
            found.append(f"The driver is {driver}, and CUDA 12 needs {_LEAST_DRIVER} or newer.")
        elif old and release > _LAST_OLD_DRIVER:
            found.append(f"The driver is {driver}. {_OLD_CARDS}")
    if not host.cudnn:
        found.append("pip's CUDA libraries are missing. In the clone: pip install '.[gpu]', or '.[v100]'")
    return found or ["No usual cause applies. TF_CPP_MIN_LOG_LEVEL=0 dbt-tf doctor shows TensorFlow's log."]


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
