"""The paper's tables: the run behind each cell, and the figure that the paper prints there."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from experiments import cifar, face_casia, face_inception, face_ms1mv2, face_sphere64, imagenet, speaker
from experiments.tables.cells import HARD_SUBSET, Cell, Run, Table

Columns = Mapping[str, tuple[Run, str]]
Figures = Sequence[float]

CASIA = Run(face_casia.EXPERIMENT, "casia", "baseline")
MS1MV2 = Run(face_ms1mv2.EXPERIMENT, "ms1mv2", "baseline")

_LFW, _TOP1, _TOP5 = "lfw/accuracy", "test/top1_accuracy", "test/top5_accuracy"
_ERRORS = {"factor": -100, "offset": 100}


def _two_rows(
    name: str, columns: Columns, first: Figures, second: Figures, methods: Sequence[str] = ("baseline", "dbt")
) -> list[Cell]:
    """Return the cells of one system under two methods. The second row's gain is over the first."""
    labels = [f"{name}, {method}" for method in methods]
    return [
        Cell(label, column, replace(run, method=method), metric, figure, against)
        for label, method, figures, against in zip(
            labels, methods, (first, second), ("", labels[0]), strict=True
        )
        for (column, (run, metric)), figure in zip(columns.items(), figures, strict=True)
    ]


def _verification(run: Run) -> Columns:
    sets = {"LFW": "lfw", "CALFW": "calfw", "CPLFW": "cplfw", "CFP-FP": "cfp_fp", "AgeDB-30": "agedb_30"}
    return {column: (run, f"{name}/accuracy") for column, name in sets.items()}


def _cifar(variant: str, fifths: int = 5) -> Columns:
    settings = (f"fraction={fifths}/5",) if fifths < 5 else ()
    runs = {n: Run(cifar.EXPERIMENT, f"cifar{n}", "baseline", settings, variant) for n in (10, 100)}
    return {f"CIFAR-{n}": (run, _TOP1) for n, run in runs.items()}


def _table_1() -> Table:
    dbt = replace(CASIA, method="dbt")
    entropy = replace(dbt, settings=("detection_loss=binary_crossentropy",))
    cells = [
        Cell("cross-entropy", "LFW", entropy, _LFW, 98.96),
        Cell("Eq. 3", "LFW", dbt, _LFW, 99.12, "cross-entropy"),
    ]
    return Table("Verification accuracy (%) of ResNet-50 with DBT, by L_ABC", cells)


def _table_2() -> Table:
    dbt, second = replace(MS1MV2, method="dbt", noise=("noise", "animals")), replace(MS1MV2, seed_offset=1)
    cells = [
        Cell("baseline", "all probes", MS1MV2, "distractors/rank1", 78.85),
        Cell("baseline", "hard subset", MS1MV2, HARD_SUBSET, 0.04),
        Cell("baseline, next seed", "hard subset", second, HARD_SUBSET, None),
        Cell("dbt", "all probes", dbt, "distractors/rank1", 81.11, "baseline"),
        Cell("dbt", "hard subset", dbt, HARD_SUBSET, 21.00, "baseline, next seed"),
    ]
    return Table("Rank-1 identification (%) of ResNet-100 on IJB-B, with animal distractors", cells)


def _table_3() -> Table:
    small = [98.46, 89.48, 80.88, 86.74, 88.98], [99.12, 91.38, 87.10, 94.95, 91.23]
    large = [99.61, 94.50, 89.35, 96.14, 95.33], [99.75, 95.13, 90.70, 96.90, 96.16]
    cells = _two_rows("ResNet-50", _verification(CASIA), *small)
    return Table("Verification accuracy (%)", cells + _two_rows("ResNet-100", _verification(MS1MV2), *large))


def _table_4() -> Table:
    entropy, cells = ("class_loss=crossentropy",), []
    for name, module, settings, baseline, dbt in [
        ("Inception-ResNet, CE", face_inception, entropy, 99.45, 99.50),
        ("Inception-ResNet, LMCL", face_inception, (), 99.55, 99.60),
        ("ResNet-64, CE", face_sphere64, entropy, 99.55, 99.63),
        ("ResNet-64, LMCL", face_sphere64, (), 99.65, 99.68),
    ]:
        run = Run(module.EXPERIMENT, "ms1mv2", "baseline", settings)
        cells += _two_rows(name, {"LFW": (run, _LFW)}, [baseline], [dbt])
    columns = {"LFW": (MS1MV2, _LFW), "YTF": (MS1MV2, "ytf/accuracy")}
    cells += _two_rows("ResNet-100, ArcFace", columns, [99.61, 97.31], [99.75, 97.67])
    return Table("Verification accuracy (%), without the rows that the paper quotes from others", cells)


def _table_5() -> Table:
    columns = {
        f"IJB-{letter} 1e-{power}": (MS1MV2, f"ijb{letter.lower()}/tar_at_far_1e-{power}")
        for letter in "BC"
        for power in range(6, 0, -1)
    }
    baseline = [38.47, 65.60, 82.97, 91.11, 96.01, 98.91, 61.96, 73.22, 83.84, 91.85, 96.51, 99.08]
    dbt = [47.01, 72.70, 84.91, 91.92, 96.37, 99.03, 67.42, 77.33, 86.41, 92.75, 96.66, 99.06]
    return Table("True accept rate (%) by false accept rate", _two_rows("ResNet-100", columns, baseline, dbt))


def _table_6() -> Table:
    run = Run(imagenet.EXPERIMENT, "imagenet", "baseline")
    cells = _two_rows("ResNet", {"top-1": (run, _TOP1), "top-5": (run, _TOP5)}, [22.10, 6.15], [21.82, 6.02])
    return Table("Error (%) on ImageNet", cells, **_ERRORS)


def _table_7() -> Table:
    columns = {name: (MS1MV2, f"angles/{name}_degrees") for name in ("min_inter", "intra", "inter")}
    cells = _two_rows("ResNet-100", columns, [53.23, 7.2, 88.73], [52.96, 7.16, 88.52])
    return Table("Angles (degrees) on LFW", cells, factor=1)


def _table_8() -> Table:
    figures = {
        ("ResNet-110", ""): {
            5: ([5.84, 22.15], [5.25, 21.53]),
            4: ([5.89, 24.23], [5.36, 23.98]),
            3: ([6.61, 27.99], [5.44, 26.81]),
            2: ([7.06, 33.81], [5.94, 31.95]),
            1: ([8.20, 47.43], [6.86, 43.65]),
        },
        ("ResNeXt-101", "-resnext"): {
            5: ([5.03, 21.24], [4.68, 19.79]),
            4: ([4.93, 23.52], [4.76, 22.56]),
            3: ([5.38, 27.25], [4.77, 26.04]),
            2: ([5.85, 33.62], [5.05, 30.73]),
            1: ([7.24, 48.05], [6.05, 42.56]),
        },
    }
    cells = []
    for (name, variant), by_fifths in figures.items():
        for fifths, (baseline, dbt) in by_fifths.items():
            cells += _two_rows(f"{name}, {fifths}/5", _cifar(variant, fifths), baseline, dbt)
    return Table("Top-1 error (%) by share of the training data", cells, **_ERRORS)


def _table_9() -> Table:
    def run(corpus: str) -> Run:
        return Run(speaker.EXPERIMENT, corpus.lower(), "baseline", noise=("silence",))

    columns = {"VoxCeleb1": (run("VoxCeleb1"), _TOP1), "VoxCeleb1, top-5": (run("VoxCeleb1"), _TOP5)}
    columns |= {corpus: (run(corpus), _TOP1) for corpus in ("LibriSpeech", "VCTK", "ELSDSR")}
    cells = _two_rows("VGG-M", columns, [80.5, 92.1, 93.12, 82.52, 79.98], [82.3, 95.8, 95.62, 88.14, 81.56])
    return Table("Accuracy (%) of speaker identification", cells)


def _table_10() -> Table:
    methods = ("background-class", "dbt")
    cells = _two_rows("ResNet-110", _cifar(""), [5.65, 21.84], [5.25, 21.53], methods)
    cells += _two_rows("ResNeXt-101", _cifar("-resnext"), [4.97, 21.65], [4.68, 19.79], methods)
    return Table("Top-1 error (%) with a background class, and with DBT", cells, **_ERRORS)


def _table_11() -> Table:
    figures = [99.16, 91.46, 86.11, 93.81, 92.71], [99.65, 95.05, 90.08, 96.20, 95.87]
    methods = ("background-class", "dbt+background-class")
    cells = _two_rows("ResNet-100", _verification(MS1MV2), *figures, methods)
    return Table("Verification accuracy (%) with a background class", cells)


TABLES = {
    1: _table_1(),
    2: _table_2(),
    3: _table_3(),
    4: _table_4(),
    5: _table_5(),
    6: _table_6(),
    7: _table_7(),
    8: _table_8(),
    9: _table_9(),
    10: _table_10(),
    11: _table_11(),
}
