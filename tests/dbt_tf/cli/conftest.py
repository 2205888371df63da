import numpy as np
import pytest
import soundfile
from made_up import TINY, write_classes, write_sounds, write_speakers
from tiny_hub import write_dinov2, write_whisper

from dbt_tf.cli.main import main
from experiments import face_ms1mv2


@pytest.fixture
def dbt(capsys):
    """Runs a command, and returns its output and its messages. `fails` is the exit status to expect."""

    def dbt(command, fails=0):
        capsys.readouterr()
        if fails:
            with pytest.raises(SystemExit, match=f"^{fails}$"):
                main(command.split())
        else:
            main(command.split())
        return capsys.readouterr()

    return dbt


@pytest.fixture(scope="package")
def photos(tmp_path_factory):
    root = write_classes(tmp_path_factory.mktemp("photos"), [("train", 10), ("val", 7), ("test", 4)])
    for folder in list(root.glob("*/class2")):
        folder.rename(folder.with_name("<b>猫"))
    return root


@pytest.fixture(scope="package")
def speakers(tmp_path_factory):
    return write_speakers(tmp_path_factory.mktemp("speakers"))


@pytest.fixture(scope="package")
def photo_run(photos, noise, tmp_path_factory):
    out = tmp_path_factory.mktemp("photo_run")
    settings = "steps=80 batch_size=8 log_every=40 gate_score=detector check_head=false"  # DBT's own head
    main(f"train {photos} --noise {noise} --out {out} --set {settings}".split())
    return out


@pytest.fixture(scope="package")
def sound_run(speakers, tmp_path_factory):
    out = tmp_path_factory.mktemp("sound_run")
    main(f"train {speakers} --out {out} --set steps=10 batch_size=4 frames=65 gate_score=detector".split())
    return out


@pytest.fixture(scope="package")
def face_run(faces, noise, tmp_path_factory):
    out = tmp_path_factory.mktemp("face_run")
    flags = f"--data {faces} --noise {noise} --out {out} --preset small --set".split()
    face_ms1mv2.EXPERIMENT.main([*flags, *TINY.settings()])
    return out


@pytest.fixture(scope="package")
def dinov2(tmp_path_factory):
    return write_dinov2(tmp_path_factory.mktemp("dinov2"))


@pytest.fixture(scope="package")
def whisper(tmp_path_factory):
    return write_whisper(tmp_path_factory.mktemp("whisper"))


@pytest.fixture(scope="package")
def frozen_photo_run(photos, noise, dinov2, tmp_path_factory):
    out = tmp_path_factory.mktemp("frozen_photo_run")
    main(f"train {photos} --backbone {dinov2} --noise {noise} --out {out}".split())
    return out


def frozen_on_hiss(speakers, whisper, out, hiss):
    for number in range(6):
        soundfile.write(
            hiss / f"{number}.wav", np.random.default_rng(number + 1).normal(0, 3e-4, 24_000), 16_000
        )
    main(f"train {speakers} --backbone {whisper} --noise {hiss} --out {out}".split())
    return out


@pytest.fixture(scope="package")
def frozen_sound_run(speakers, whisper, tmp_path_factory):
    return frozen_on_hiss(speakers, whisper, *map(tmp_path_factory.mktemp, ("frozen_sound_run", "hiss")))


@pytest.fixture(scope="package")
def long_clip_run(whisper, tmp_path_factory):
    """Its clips need no made scenes, from which a Whisper with random weights learns no clear curve."""
    root, *folders = map(tmp_path_factory.mktemp, ("long_clips", "long_clip_run", "hiss"))
    write_sounds(root, {f"s{s}/{take}.wav": s for s in range(3) for take in range(6)}, seconds=2)
    return frozen_on_hiss(root, whisper, *folders)
