"""What a table is made of: cells, each a score of one run."""

from dataclasses import dataclass

from dbt_tf.cli.experiment import Experiment
from dbt_tf.recipes.methods import METHODS

# Each is a flag of `experiments.reproduce`.
DATA = {
    "ms1mv2": "the MS1MV2 pack, with the verification .bin files",
    "casia": "the CASIA-WebFace pack, with the verification .bin files",
    "cifar10": "tfds:cifar10, or train/ and test/",
    "cifar100": "tfds:cifar100, or train/ and test/",
    "imagenet": "tfds:imagenet2012, or train/ and val/",
    "voxceleb1": "both archives, and iden_split.txt",
    "librispeech": "one or more subsets",
    "vctk": "version 0.80 or 0.92",
    "elsdsr": "train/ and test/",
    "lfw": "LFW's photos, aligned by data_prep.align",
    "ytf": "YTF's frames, aligned by data_prep.align, with splits.txt",
    "ijbb": "loose_crop/ and meta/",
    "ijbc": "loose_crop/ and meta/",
    "noise": "the set made by data_prep.background",
    "silence": "a set made by data_prep.silence; without it, each speaker run mines its own",
    "animals": "about 200 animal faces, which Table 2 adds to the noise",
    "distractors": "other animal faces, about 3,000",
}
HARD_SUBSET = "distractors/rank1_hard"


@dataclass(frozen=True, eq=False)
class Run:
    """A run to make. `data` and `noise` are keys of `DATA`, and `variant` is appended to the preset."""

    experiment: Experiment
    data: str
    method: str
    settings: tuple[str, ...] = ()
    variant: str = ""
    noise: tuple[str, ...] = ("noise",)
    seed_offset: int = 0

    @property
    def name(self) -> str:
        """The name of the run's folder, which is the same in every table that needs the run."""
        parts = [self.experiment.name + self.variant, self.data, self.method, *self.settings, *self.noise[1:]]
        return "-".join(parts).replace("/", "of")

    @property
    def needs(self) -> list[str]:
        noise = [name for name in self.noise if name != "silence" and METHODS[self.method].uses_noise]
        return [self.data, *noise]


@dataclass(frozen=True)
class Cell:
    """One score. `paper` is the paper's figure, and `against` the row that a gain is measured from."""

    row: str
    column: str
    run: Run
    metric: str
    paper: float | None
    against: str = ""

    @property
    def protocol(self) -> str:
        """The key in `PROTOCOL_DATA` that scores the finished run, or "" if training gives this score."""
        return name if (name := self.metric.partition("/")[0]) in PROTOCOL_DATA else ""

    @property
    def needs(self) -> list[str]:
        return [*self.run.needs, *PROTOCOL_DATA.get(self.protocol, ())]


PROTOCOL_DATA = {
    "ijbb": ("ijbb",),
    "ijbc": ("ijbc",),
    "ytf": ("ytf",),
    "angles": ("lfw",),
    "distractors": ("ijbb", "distractors"),
}


@dataclass(frozen=True)
class Table:
    """A table of the paper. It shows a metric as `offset + factor * value`, by default a percentage."""

    title: str
    cells: list[Cell]
    factor: float = 100
    offset: float = 0
