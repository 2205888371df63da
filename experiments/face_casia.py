"""IResNet-50 with ArcFace on CASIA-WebFace: the paper's small protocol (Table 3, upper rows).

    python -m experiments.face_casia --data faces_webface_112x112 --noise noise --out run

--data holds train.rec and train.idx, or a folder per person. Every .bin in it
is scored. `paper` is meant for two V100s; the paper reports 99.12% on LFW,
against 98.46% without DBT. `small` is that of experiments.face_ms1mv2.
"""

from dataclasses import replace

from experiments import face_ms1mv2

PAPER = replace(face_ms1mv2.PAPER, backbone="iresnet50", steps=120_000, decay_at=(40_000, 80_000, 100_000))

EXPERIMENT = replace(
    face_ms1mv2.EXPERIMENT,
    name="face_casia",
    description=__doc__,
    presets={"paper": PAPER, "small": face_ms1mv2.SMALL},
)

if __name__ == "__main__":
    EXPERIMENT.main()
