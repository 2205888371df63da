from dataclasses import replace

import made_up
import numpy as np
import pytest
from dbt_tf.runs.finished import Run

from dbt_tf.utils.errors import InputError
from experiments.study import plan
from experiments.study.design import Arm, Block, Stage
from experiments.study.scoring import score
from experiments.study.training import train

TINY = ("steps=2", "batch_size=4", "image_size=16")
FACES = replace(plan.FACES, data="faces", settings=TINY, inside="faces/lfw.bin", outside={})
CLASSES = replace(plan.CIFAR100, data="classes", settings=(*TINY, "validation_share=0.2"))
BASELINE = Arm("baseline", "baseline")


@pytest.fixture
def samples(tmp_path):
    (tmp_path / "faces").mkdir()
    made_up.write_faces(tmp_path / "faces")
    made_up.write_classes(tmp_path / "classes")
    return tmp_path


@pytest.mark.slow
@pytest.mark.parametrize("problem", [CLASSES, FACES], ids=lambda problem: problem.data)
def test_a_tuning_run_scores_no_test_set(samples, problem):
    stage = replace(plan.TUNING, blocks=[Block(problem, [BASELINE], range(1))])
    run = train(stage, stage.trials()[0], samples, samples / "out")
    assert {name.partition("/")[0] for name in run.results["metrics"]} == {"validation"}


@pytest.mark.exhaustive
def test_a_head_that_is_fitted_afterwards_learns_on_a_backbone_that_stays(samples):
    arms = [BASELINE, Arm("afterwards", "dbt", backbone_from="baseline")]
    problem = replace(FACES, kin=["out/late-kinds"])
    stage = Stage("trial", ("test",), [Block(problem, arms, range(1))], background=plan.EXITS.background)
    out = samples / "out"
    made_up.write_noise(out / "noise")
    made_up.write_noise(out / "late-kinds")
    first, second = stage.trials()

    afterwards = train(stage, second, samples, out)  # which has to train the baseline first
    baseline = Run(out / first.name)
    np.testing.assert_equal(afterwards.load().get_weights(), baseline.load().get_weights())
    head = afterwards.load(afterwards.folder.detector_model)
    assert head.layers[-1].get_weights()[-1].any()  # its bias starts at 0

    scores = score(afterwards, stage, problem, samples, out)
    assert scores.keys() == {"test/accuracy", "test/stopped", "test/refiltered", "test/kin"}
    assert scores["test/kin"] == pytest.approx(1 - scores["test/stopped"])  # they are the same images

    unfrozen = replace(second, arm=Arm("afterwards", "dbt"))
    with pytest.raises(InputError, match="trained on other --noise"):
        train(stage, unfrozen, samples, out)
