"""The runs behind a table: where each goes, whether its data was given, and making them."""

import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dbt_tf.recipes.methods import METHODS
from dbt_tf.runs.measurements import Evaluation
from dbt_tf.runs.trained import Trained
from dbt_tf.training.costs import Cost
from dbt_tf.training.jobs import Job
from dbt_tf.training.running import finish, rehearse
from dbt_tf.utils.environment import start_tensorflow
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import say, warn
from dbt_tf.utils.storage import read_json, write_json
from experiments.tables.cells import PROTOCOL_DATA, Cell, Run, Table
from experiments.tables.sizes import PAPER, Sizes, differences, sizes_of, sizes_trained_on

if TYPE_CHECKING:
    from dbt_tf.faces.protocols import FaceProtocol

FORMAT = 1


@dataclass(frozen=True)
class Plan:
    """A table's runs. `data` has the given paths by the keys of `DATA`; `only` matches the runs' names."""

    table: Table
    data: dict[str, Path]
    out: Path
    preset: str
    seeds: int
    settings: tuple[str, ...]
    only: str = "*"

    def job(self, run: Run, seed: int) -> Job:
        """Return the job of a run. Data that was not given stands as its name in capitals."""
        seed += run.seed_offset
        data, *noise = (self.data.get(name, Path(name.upper())) for name in run.needs)
        if "silence" in run.noise and "silence" in self.data and METHODS[run.method].uses_noise:
            noise.append(self.data["silence"])
        out = self.out / self.preset / run.name / f"seed-{seed}"
        settings = (*run.settings, *self.settings)
        return Job(data, tuple(noise), out, run.method, self.preset + run.variant, seed, settings)

    def missing_flags(self, cell: Cell) -> list[str]:
        return [f"--{name}" for name in cell.needs if name not in self.data]

    def jobs(self) -> dict[Job, list[Cell]]:
        """Return each run once, seed by seed, with the cells that it fills."""
        cells: dict[Job, list[Cell]] = {}
        for seed in range(self.seeds):
            for cell in self.table.cells:
                cells.setdefault(self.job(cell.run, seed), []).append(cell)
        return cells

    def check(self) -> None:
        """Make the checks that need no TensorFlow. A stored run with other settings is refused."""
        if not any(map(self._chosen, self.table.cells)):
            raise InputError(f"--only {self.only}: matches no run of this table. --dry-run lists them")
        for job, (cell, *_) in self.jobs().items():
            cell.run.experiment.require_same_run(job)
        for job, (cell, *_) in self._possible().items():
            cell.run.experiment.check(job)

    def listing(self) -> Iterator[str]:
        """Yield each run's state, and the command that makes it alone."""
        for job, cells in self.jobs().items():
            if not self._chosen(cells[0]):
                continue
            state = "finished" if job.folder.finished() else "begun" if job.folder.earlier() else "not begun"
            lacking = dict.fromkeys(flag for cell in cells for flag in self.missing_flags(cell))
            yield f"# {cells[0].run.name}, seed {job.seed}: {state}" + (
                f"; needs {' '.join(lacking)}" if lacking else ""
            )
            yield shlex.join(["python", "-m", f"experiments.{cells[0].run.experiment.name}", *job.flags()])

    def rehearse(self) -> tuple[dict[str, "FaceProtocol"], Sizes]:
        """Check all the given data, each run's model and the disk, and say what the runs will cost.

        Returns:
            The protocols, opened, and the sizes of the data.
        """
        if not (possible := self._possible()):
            return {}, {}
        start_tensorflow()
        import keras

        from dbt_tf.data.noise.sets import open_noise
        from dbt_tf.training.beginning import require_room, size_text

        names = dict.fromkeys(cell.protocol for cells in possible.values() for cell in cells if cell.protocol)
        protocols = {name: self._open_protocol(name) for name in names}
        sizes: Sizes = defaultdict(dict)
        for name, protocol in protocols.items():
            key = PROTOCOL_DATA[name][-1]
            sizes[key] = dict.fromkeys(PAPER[key], protocol.size)
        costs: dict[str, Cost] = {}  # by the run's name, as its seeds share their data and their cost
        for job, cells in possible.items():
            if (run := cells[0].run).name not in costs:
                task, costs[run.name] = rehearse(run.experiment, job)
                say(f"{run.name}: {costs[run.name]}")
                sizes[run.data] |= sizes_of(task, cells)
                sizes |= {x: {"images": len(open_noise(self.data[x]).whole)} for x in run.needs[1:]}
                keras.utils.clear_session()
        for difference in differences(sizes):
            warn(difference)
        left = {
            x.folder.path: costs[cell.run.name]
            for x, (cell, *_) in possible.items()
            if not x.folder.finished()
        }
        total = Cost(*map(sum, zip(Cost(0), *left.values(), strict=True)))
        say(f"{len(left)} run(s) are left, and will take up to {size_text(total.disk)} of disk, {total}")
        require_room(self.out, {path: cost.disk for path, cost in left.items()})
        return protocols, sizes

    def carry_out(self) -> None:
        """Train and score whatever the given data allows. All of it is opened before the first run."""
        possible, (protocols, sizes) = self._possible(), self.rehearse()
        if possible:
            given, earlier = {name: x.fingerprint for name, x in protocols.items()}, self._recorded()
            sizes = {name: earlier["sizes"].get(name, {}) | counts for name, counts in sizes.items()}
            record = {"fingerprints": earlier["fingerprints"] | given, "sizes": earlier["sizes"] | sizes}
            self._protocols_file.parent.mkdir(parents=True, exist_ok=True)
            write_json(self._protocols_file, FORMAT, record)
        for number, (job, cells) in enumerate(possible.items(), start=1):
            say(f"run {number} of {len(possible)}: {job.out}")
            finish(cells[0].run.experiment, job)
            for name in dict.fromkeys(cell.protocol for cell in cells if cell.protocol):
                protocols[name].score(Trained.read(job.folder.path))

    def evaluation(self, cell: Cell, seed: int) -> Evaluation | None:
        """Return a run's scores on the data that a table was last given. Its folder may hold others too."""
        folder, fingerprint = (
            self.job(cell.run, seed).folder,
            self._recorded()["fingerprints"].get(cell.protocol),
        )
        if not (fingerprint and folder.finished()):
            return None
        return Trained.read(folder.path).stored(cell.protocol, fingerprint)

    def differences(self) -> list[str]:
        """Return how the data that trained the finished runs, or last scored them, is not the paper's."""
        recorded, found = self._recorded()["sizes"], list[str]()
        for job, cells in self.jobs().items():
            if job.folder.finished():  # it may have been made by its own command, or on other data
                run, stored = cells[0].run, job.folder.description()
                sizes = {name: recorded.get(name, {}) for cell in cells for name in cell.needs}
                sizes[run.data] = sizes[run.data] | sizes_trained_on(stored.counts, stored.recipe)
                if "noise" in run.needs and "noise_examples" in stored.counts:
                    sizes["noise"] = {"images": stored.counts["noise_examples"]}
                found += differences(sizes)
        return list(dict.fromkeys(found))

    @property
    def _protocols_file(self) -> Path:
        return self.out / self.preset / "protocols.json"

    def _recorded(self) -> dict[str, Any]:
        file = self._protocols_file
        return {"fingerprints": {}, "sizes": {}} | (
            read_json(file, FORMAT, fingerprints=dict) if file.exists() else {}
        )

    def _chosen(self, cell: Cell) -> bool:
        return fnmatchcase(cell.run.name, self.only.lower())

    def _possible(self) -> dict[Job, list[Cell]]:
        return {
            job: ready
            for job, cells in self.jobs().items()
            if (ready := [cell for cell in cells if self._chosen(cell) and not self.missing_flags(cell)])
        }

    def _open_protocol(self, name: str) -> "FaceProtocol":
        from dbt_tf.data.folders import ImageFolder
        from dbt_tf.paper import distractors, protocols

        if name == "ytf":
            return protocols.YTF(self.data["ytf"])
        if name == "angles":
            return protocols.Angles.of_folder(self.data["lfw"])
        if name == "distractors":
            search = distractors.Distractors(
                distractors.ijb_lineup(self.data["ijbb"]), self.data["distractors"]
            )
            if "animals" in self.data:
                animals = ImageFolder(self.data["animals"])
                distractors.refuse_shared(animals, search.images, "DBT would train on a distractor")
            return search
        if (verification := protocols.IJBVerification(self.data[name])).name != name:
            raise InputError(f"--{name} {self.data[name]}: holds the files of {verification.name}")
        return verification
