import os
from pathlib import Path

import pytest
from hypothesis import settings

from dbt_tf.utils.environment import start_tensorflow

# References are exact on the CPU, and two logical CPUs stand in for two GPUs.
os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
start_tensorflow()

import keras  # noqa: E402
import made_up  # noqa: E402
import tensorflow as tf  # noqa: E402

from dbt_tf.training.devices import mirrored  # noqa: E402

tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _seeded():
    keras.utils.set_random_seed(0)


@pytest.fixture(autouse=True)
def _strict_autograph(monkeypatch):
    """What AutoGraph cannot convert, such as `:=`, would be a long warning in a user's notebook."""
    monkeypatch.setenv("AUTOGRAPH_STRICT_CONVERSION", "1")


@pytest.fixture(scope="session")
def two_devices():
    return mirrored("CPU", 2)


@pytest.fixture(scope="session")
def samples():
    if "DBT_TF_SAMPLES" not in os.environ:
        pytest.skip("DBT_TF_SAMPLES does not name the folder of real sample data")
    return Path(os.environ["DBT_TF_SAMPLES"])


@pytest.fixture(scope="session")
def faces(tmp_path_factory):
    return made_up.write_faces(tmp_path_factory.mktemp("faces"))


@pytest.fixture(scope="session")
def noise(tmp_path_factory):
    return made_up.write_noise(tmp_path_factory.mktemp("noise"))
