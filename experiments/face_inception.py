"""Inception-ResNet-v1 on MS1MV2 (Table 4, upper left).

    python -m experiments.face_inception --data faces_emore --noise noise --out run

L_MC is LMCL; --set class_loss=crossentropy gives the CE rows. With LMCL, the paper
reports 99.60% on LFW, against 99.55% without DBT. `small` takes minutes on a CPU.
"""

from dataclasses import replace
from typing import Any

from experiments import face_ms1mv2

TABLE_4: dict[str, Any] = {"split": 6, "m2": 0.0, "m3": 0.35, "detection_loss": "binary_crossentropy"}

PAPER = replace(face_ms1mv2.PAPER, backbone="inception_resnet_v1", dropout=0.2, **TABLE_4)
SMALL = replace(face_ms1mv2.SMALL, backbone="inception_resnet_small", image_size=80, dropout=0.2, **TABLE_4)

EXPERIMENT = replace(
    face_ms1mv2.EXPERIMENT,
    name="face_inception",
    description=__doc__,
    presets={"paper": PAPER, "small": SMALL},
)

if __name__ == "__main__":
    EXPERIMENT.main()
