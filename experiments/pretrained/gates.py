"""Sets every gate score against the softmax, on the frozen Whisper's features of the samples' sounds.

    python -m experiments.pretrained.gates --samples samples

Each fold in turn is held out, and set against the outside sounds. The table has the mean AUROC.
The default gate was chosen on some of the problems, and only then tried on the others.
"""

import functools
from collections.abc import Iterator, Sequence
from importlib import import_module
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dbt_tf.cli.startup import Parser, existing, user_errors
from dbt_tf.recipes import defaults
from dbt_tf.recipes.gate_scores import DETECTOR, GATE_SCORES
from dbt_tf.reporting.records import markdown
from dbt_tf.utils.environment import start_tensorflow

_EVENTS = ("clock", "dog", "helicopter", "rain", "rooster")
_SCORES = [name for name in GATE_SCORES if name != DETECTOR]
_SPEECH_FOLDS = 4


class Problem(NamedTuple):
    """Some `classes` of one set, or all, against another set, or else against its other classes.

    Args:
        chose: Whether it had a part in choosing the default gate.
    """

    known: str
    classes: tuple[str, ...] = ()
    outside: str = ""
    chose: bool = False

    def __str__(self) -> str:
        classes = f" ({', '.join(self.classes)})" if self.classes else ""
        return f"{self.known}{classes} against {self.outside or 'the others'}"


PROBLEMS = [
    Problem("digits", outside="cut events", chose=True),
    Problem("digits", outside="events", chose=True),
    Problem("digits", tuple("01234"), chose=True),
    Problem("digits", tuple("01234"), "cut events", chose=True),
    *(Problem("events", three, chose="clock" in three) for three in combinations(_EVENTS, 3)),
    Problem("digits", tuple("02468")),
    Problem("digits", outside="cut speech"),
    Problem("digits", outside="speech"),
    Problem("events", outside="digits"),
    Problem("events", outside="speech"),
    Problem("speech", outside="digits"),
    Problem("speech", outside="events"),
    Problem("half of speech", outside="other half of speech"),
]


class Sounds(NamedTuple):
    features: np.ndarray
    labels: np.ndarray
    folds: np.ndarray

    def where(self, rows: np.ndarray) -> "Sounds":
        return Sounds(*(column[rows] for column in self))


class Bench:
    """Passes each set of sounds through the backbone once, when a problem first needs it."""

    def __init__(self, samples: Path, out: Path) -> None:
        from dbt_tf.backbones import hub
        from dbt_tf.gating.feeds import runner
        from experiments.pretrained.trials import Trials

        preset = defaults.preset_for(defaults.PRETRAINED, is_sound=True)
        self._recipe = preset.changed({"spectrum": "waveform", "ignore_silence": True})
        backbone = hub.features(hub.open_checkpoint(preset.backbone), (None,), ignore_silence=True)
        self._features = runner(self._recipe, backbone)
        self._trials = Trials(samples, out)
        self._sounds = functools.cache(self._read)

    def aurocs(self, problem: Problem, names: Sequence[str] = _SCORES) -> dict[str, float]:
        """Return each score's mean AUROC over the folds."""
        known = self._sounds(problem.known)
        is_known = np.isin(known.labels, problem.classes or known.labels)
        outside = self._sounds(problem.outside) if problem.outside else known.where(~is_known)
        each = list(_folds_aurocs(known.where(is_known), outside.features, names))
        return {name: float(np.mean([fold[name] for fold in each])) for name in names}

    def _read(self, name: str) -> Sounds:
        from dbt_tf.data.inputs import open_inputs

        if name.endswith("half of speech"):
            speech = self._sounds("speech")
            is_first = np.isin(speech.labels, np.unique(speech.labels)[::2])
            return speech.where(~is_first if name.startswith("other") else is_first)
        trials, source = self._trials, name.removeprefix("cut ")
        folders = {
            "digits": trials.classes("spoken_digits"),
            "events": trials.classes("everyday_sounds"),
            "speech": sorted((trials.samples / "librispeech").glob("*/*/*/*/")),
        }
        chosen = (
            folders[name] if name == source else [trials.cut_like(folders[source], folders["digits"], name)]
        )
        rows = open_inputs(chosen, self._recipe).rows
        paths = [Path(rows.name(row)) for row in range(len(rows))]
        labels, folds = zip(*(_label_and_fold(source, x, row) for row, x in enumerate(paths)), strict=True)
        return Sounds(self._features(rows), np.array(labels), np.array(folds))


def _label_and_fold(source: str, path: Path, row: int) -> tuple[str, str]:
    """Return a digit and its speaker, an event and its published fold, or a reader and any fold."""
    if source == "speech":
        return path.stem.split("-")[0], str(row % _SPEECH_FOLDS)
    return path.parent.name, path.stem.split("_")[1] if source == "digits" else path.stem[0]


def _folds_aurocs(known: Sounds, outside: np.ndarray, names: Sequence[str]) -> Iterator[dict[str, float]]:
    from dbt_tf.evaluation.statistics import auroc
    from dbt_tf.gating.heads import classifier_weights
    from dbt_tf.gating.scores import fit_scores

    _, labels = np.unique(known.labels, return_inverse=True)
    for fold in np.unique(known.folds):
        trains = known.folds != fold
        weights, _ = classifier_weights(known.features[trains], labels[trains], balance=True)
        train, *tests = (
            {"features": x, "logits": (x @ weights[:-1] + weights[-1]).astype(np.float32)}
            for x in (known.features[trains], known.features[~trains], outside)
        )
        fitted, found = fit_scores(names, train, labels[trains]), {}
        for name in names:
            score = import_module(GATE_SCORES[name].module).score
            found[name] = auroc(*(np.asarray(score(seen, **fitted.get(name, {}))) for seen in tests)).value
        yield found


@user_errors()
def main(argv: list[str] | None = None) -> None:
    parser = Parser("experiments.pretrained.gates", description=__doc__)
    add = parser.add_argument
    add("--samples", type=existing, metavar="DIR", required=True, help="the data that docs/results.md lists")
    add("--out", type=Path, default="runs/pretrained", metavar="DIR", help="default: %(default)s")
    args = parser.parse_args(argv)
    start_tensorflow()
    bench = Bench(args.samples.resolve(), args.out)
    rows = [
        [str(x), "chose" if x.chose else "fresh", *(f"{100 * area:.1f}" for area in bench.aurocs(x).values())]
        for x in sorted(PROBLEMS, key=lambda problem: not problem.chose)
    ]
    print(markdown(["Problem", "Part", *_SCORES], rows))


if __name__ == "__main__":
    main()
