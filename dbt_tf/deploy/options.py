"""What `predict` and `export` can be asked for. Imports no TensorFlow, so a wrong wish is refused at once."""

from dataclasses import dataclass
from pathlib import Path

from dbt_tf.recipes.gate_scores import DETECTOR, GATE_SCORES
from dbt_tf.runs.finished import Run
from dbt_tf.utils.errors import InputError

FALSE_MATCH_RATE = 0.01


@dataclass(frozen=True)
class Options:
    """The flags of the same names."""

    keep: float | None = None
    calibration: Path | None = None
    gate_score: str | None = None
    early_exit: bool = False
    find_faces: bool = False
    gallery: Path | None = None
    false_match_rate: float | None = None

    @property
    def need_gate(self) -> bool:
        return bool(self.keep or self.calibration or self.gate_score or self.early_exit)

    def check(self, run: Run) -> None:
        for flag, share in (("--keep", self.keep), ("--false-match-rate", self.false_match_rate)):
            if share is not None and not 0 < share < 1:
                raise InputError(f"{flag}: expected a share between 0 and 1, not {share}")
        if self.gate_score not in (None, *GATE_SCORES):
            raise InputError(f"--gate-score {self.gate_score}: expected one of {', '.join(GATE_SCORES)}")
        if missing := [path for path in (self.calibration, self.gallery) if path and not path.exists()]:
            raise InputError(f"{missing[0]}: no such file or folder")
        if self.early_exit and not run.recipe.detects:
            why = f"its method is {run.recipe.method}" if run.recipe.uses_noise else "it had no noise"
            raise InputError(
                f"--early-exit: {run.path} has no head that knows background, as {why}. Train with the "
                "method dbt, and with --noise DIR of such background"
            )
        for score in [DETECTOR] * self.early_exit + [self.gate_score] * self.need_gate:
            run.gate(score)
        if (self.find_faces or self.gallery) and not run.embeds:
            flag = "--find-faces" if self.find_faces else "--gallery"
            raise InputError(f"{flag}: needs a face run, but {run.path} holds a classifier")
        if self.false_match_rate and not self.gallery:
            raise InputError("--false-match-rate: needs --gallery")
        if self.gallery and not run.recipe.validation_share:
            raise InputError(
                f"--gallery: {run.path} has nobody to set a threshold on, as its validation_share is 0"
            )
