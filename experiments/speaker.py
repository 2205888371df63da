"""VGG-M for speaker identification (Table 9).

    python -m experiments.speaker --data voxceleb1 --out run

--data holds VoxCeleb1 with iden_split.txt, LibriSpeech, VCTK, ELSDSR, or a folder
per speaker. Without --noise, the silences of the training audio are the noise.
`paper` trains for 11 epochs on VoxCeleb1 and 6 on the others; the paper reports 82.3%
on VoxCeleb1, against 80.5% without DBT. `small` takes minutes on a CPU.
"""

from dataclasses import replace

from dbt_tf.cli.experiment import Experiment
from dbt_tf.recipes.recipe import Recipe, SpeakerRecipe

PAPER = SpeakerRecipe(
    backbone="vggm",
    split=2,
    frames=300,
    dropout=0.2,
    gaussian_variance=1.0,
    batch_size=64,
    epochs=6,
    optimizer="adam",
    learning_rate=0.001,
    weight_decay=5e-4,
    evaluate_every=2_000,
)

SMALL = replace(
    PAPER,
    backbone="vggm_small",
    frames=100,
    spectrum="one_sided",
    magnitude="log",
    standardize="whole",  # keeps the long-term spectrum, without which so little speech is learnt slowly
    batch_size=32,
    epochs=0,
    steps=500,
    decay_at=(400,),
    validation_share=0.2,
    log_every=50,
    evaluate_every=125,
    checkpoint_every=250,
    check_head=True,
)


def longer_on_voxceleb(preset: Recipe, layout: str) -> Recipe:
    return replace(preset, epochs=11) if preset is PAPER and layout == "VoxCeleb1" else preset


EXPERIMENT = Experiment(
    "speaker",
    __doc__,
    {"paper": PAPER, "small": SMALL},
    adapt=longer_on_voxceleb,
)

if __name__ == "__main__":
    EXPERIMENT.main()
