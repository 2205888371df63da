import configparser
import re
from pathlib import Path, PurePosixPath

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]


def test_the_images_lock_meets_the_packages_requirements_for_a_v100():
    (setup := configparser.ConfigParser()).read(ROOT / "setup.cfg")
    extras = [setup["options.extras_require"][name] for name in ("v100", "onnx", "tflite")]
    locked = dict(
        re.findall(r"^([\w-]+)==(\S+)", (ROOT / "docker/requirements.txt").read_text(), re.MULTILINE)
    )
    for line in filter(None, "\n".join([setup["options"]["install_requires"], *extras]).splitlines()):
        assert locked[(wanted := Requirement(line)).name] in wanted.specifier, line
    assert locked["nvidia-cudnn-cu12"].startswith("9.10.")


@pytest.mark.parametrize("variable", ["HF_HOME", "KERAS_HOME", "TFDS_DATA_DIR"])
def test_downloads_go_to_a_folder_that_the_documented_command_mounts(variable):
    mounted = re.findall(r"--volume \S+:(\S+)", (ROOT / "README.md").read_text())
    (folder,) = re.findall(rf"\b{variable}=(\S+)", (ROOT / "Dockerfile").read_text())
    assert any(PurePosixPath(folder).is_relative_to(mount) for mount in mounted)
