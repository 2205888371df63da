"""The 64-layer SphereFace network on MS1MV2 (Table 4, lower left).

    python -m experiments.face_sphere64 --data faces_emore --noise noise --out run

L_MC is LMCL; --set class_loss=crossentropy gives the CE rows. With LMCL, the paper
reports 99.68% on LFW, against 99.65% without DBT. `small` takes minutes on a CPU.
"""

from dataclasses import replace

from experiments import face_ms1mv2
from experiments.face_inception import TABLE_4

# The paper has no warm-up. Without that or batch norm, one step makes all embeddings alike.
PAPER = replace(face_ms1mv2.PAPER, backbone="sphere64", dropout=0.0, warmup_steps=1000, **TABLE_4)
SMALL = replace(face_ms1mv2.SMALL, backbone="sphere_small", learning_rate=0.01, dropout=0.0, **TABLE_4)

EXPERIMENT = replace(
    face_ms1mv2.EXPERIMENT,
    name="face_sphere64",
    description=__doc__,
    presets={"paper": PAPER, "small": SMALL},
)

if __name__ == "__main__":
    EXPERIMENT.main()
