"""What `dbt-tf train` and `dbt-tf compare` share: their flags, and the way from those to a task."""

from __future__ import annotations

import argparse
import functools
from dataclasses import replace
from pathlib import Path
from typing import Any

from dbt_tf.cli.experiment import list_settings
from dbt_tf.cli.jobs import Job, Trainer, check_noise, resolve_recipe
from dbt_tf.cli.startup import start_tensorflow
from dbt_tf.data.names import TFDS, is_tfds
from dbt_tf.errors import InputError
from dbt_tf.files import is_within
from dbt_tf.progress import say
from dbt_tf.training import defaults
from dbt_tf.training.recipe import OwnSoundRecipe, Recipe

DATA_HELP = """
DATA is a folder per class of images or sounds; train/, val/ and test/ folders of
those; a CSV of path and label; or tfds:NAME. Without --noise, the noise is made
from the training files: scrambled images, or the pauses in sound."""


def add_own_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="the labelled files")
    add("--out", type=Path, metavar="DIR", help="gets the results; the same command resumes it")
    about = "unlabelled files of no class, or a set made by data_prep; may be repeated"
    add("--noise", type=Path, action="append", default=[], metavar="DIR", help=about)
    add(
        "--outside",
        type=Path,
        metavar="DIR",
        help="files of no class, from another source, to test the gate on",
    )
    add("--backbone", metavar="NAME", help="one of ours, one of keras.applications, or a .keras file")
    about = "small (default) is meant for a CPU, large for a GPU"
    add("--preset", type=str.lower, choices=defaults.PRESETS, default="small", help=about)
    add("--dry-run", action="store_true", help="check the data, print the recipe as JSON; train nothing")
    kinds = {"images": defaults.IMAGES, "sound": defaults.SOUNDS}
    parser.epilog = (
        f"{list_settings(kinds)}\n\nSizes and lengths are fitted to the data: --dry-run shows them."
    )


class OwnTrainer(Trainer):
    """Reads the data once, for any number of jobs that differ in their method, seed and folder."""

    def __init__(self, args: argparse.Namespace) -> None:
        settings = (*args.set, *([f"backbone={args.backbone}"] if args.backbone else []))
        self.job = Job(args.data, tuple(args.noise), args.out, preset=args.preset, settings=settings)
        self.name = str(args.data) if str(args.data).startswith(TFDS) else args.data.resolve().name
        self._outside: Path | None = args.outside
        self._said: set[str] = set()
        self._opened: dict[Job, Any] = {}
        self._check_paths()
        if args.out is None and not args.dry_run:
            raise InputError("--out is required, unless this is a --dry-run")

    def check(self, job: Job) -> Recipe:
        """The job's recipe, checked against any run in its folder."""
        settings = tuple(x for x in job.settings if "backbone" not in self._preset.parse([x]))
        return resolve_recipe(
            self._preset, replace(job, settings=settings), len(self._data.splits["train"].labels)
        )

    def open(self, job: Job) -> Any:
        if job not in self._opened:
            recipe: Any = self.check(job)
            from dbt_tf.tasks.own import OwnImages, OwnSounds

            task: Any
            if isinstance(recipe, OwnSoundRecipe):
                task = OwnSounds(recipe, self._data, *job.noise)
            else:
                task = OwnImages(recipe, self._data, self._noise if recipe.uses_noise and job.noise else None)
            self._say_once(task.notes())
            self.outside  # noqa: B018  (opening it is the check)
            self._opened = {job: task}
        return self._opened[job]

    @functools.cached_property
    def outside(self) -> Any:
        """The `Inputs` of `--outside`, or None."""
        recipe = self._unfitted
        from dbt_tf.data.inputs import open_inputs

        return self._outside and open_inputs([self._outside], recipe)

    def _check_paths(self) -> None:
        job, outside = self.job, self._outside
        if not (job.data.exists() or is_tfds(job.data)):
            hint = (
                ""
                if job.data.suffix or len(job.data.parts) > 1
                else f". For tensorflow-datasets, write {TFDS}{job.data}"
            )
            raise InputError(f"{job.data}: no such folder or file{hint}")
        check_noise(job)
        if outside and not outside.exists():
            raise InputError(f"--outside {outside}: does not exist")
        for flag, path in [("--out", job.out), ("--outside", outside), *(("--noise", x) for x in job.noise)]:
            if path and job.data.is_dir() and is_within(job.data, path):
                raise InputError(f"{flag} {path}: is or holds the labelled data, {job.data}")
        for noise in job.noise:
            if outside and (is_within(outside, noise) or is_within(noise, outside)):
                raise InputError(
                    f"--outside {outside}: overlaps --noise {noise}, so the gate would be tested on "
                    "what it learnt"
                )

    @functools.cached_property
    def _source(self) -> Any:
        from dbt_tf.data.own.source import open_source

        job = self.job
        if is_tfds(job.data):
            start_tensorflow()
        source = open_source(job.data, [path for path in (*job.noise, job.out, self._outside) if path])
        self._say_once(source.notes)
        return source

    @functools.cached_property
    def _unfitted(self) -> Any:
        """The preset with the user's settings, but not yet with a length to suit the data."""
        source, preset = self._source, self.job.preset
        chosen = (defaults.SOUNDS if source.is_sound else defaults.IMAGES).parse(list(self.job.settings))
        replace(defaults.SOUNDS if source.is_sound else defaults.IMAGES, **chosen)  # checks their values
        start_tensorflow()
        from dbt_tf import backbones
        from dbt_tf.backbones import borrowed

        if "backbone" in chosen:
            chosen["backbone"] = borrowed.spelled(chosen["backbone"])
        name = chosen.get("backbone", "")
        if source.is_sound:
            recipe: Recipe = defaults.for_sounds(preset)
        else:
            foreign = bool(name) and name not in backbones.names()
            if foreign:
                chosen = self._what_it_takes(name, chosen) | chosen
            recipe = defaults.for_images(preset, source.typical_side(), foreign, chosen)
        share = 0.0 if "validation" in source.splits else defaults.validation_share(len(source.labels))
        lengths = ("steps", "epochs", "decay_at", "warmup_steps")
        recipe = replace(recipe, validation_share=share)
        return replace(recipe, **{key: value for key, value in chosen.items() if key not in lengths})

    def _what_it_takes(self, backbone: str, chosen: dict[str, Any]) -> dict[str, Any]:
        """The settings that a borrowed network decides."""
        from dbt_tf.backbones import borrowed

        if not borrowed.is_file(backbone):
            return {"centre": "none"}  # its own preprocessing follows
        model = borrowed.load(backbone)
        own_scaling, side = borrowed.scales_its_input(model), model.inputs[0].shape[1]
        if not own_scaling and "centre" not in chosen:
            say(
                f"warning: {backbone} does not scale its input, so it gets pixels from -1 to 1. If it was "
                "trained on 0 to 1, add --set centre=unit; if on 0 to 255, centre=none"
            )
        return {"centre": "none" if own_scaling else "grey"} | ({"image_size": side} if side else {})

    @functools.cached_property
    def _data(self) -> Any:
        recipe = self._unfitted
        from dbt_tf.data.inputs import held_size
        from dbt_tf.data.own.splits import split_up

        data = split_up(self._source, held_size(recipe), recipe.validation_share)
        self._say_once(data.notes + [f"warning: {text}" for text in data.warnings[bool(data.unreadable) :]])
        return data

    @functools.cached_property
    def _preset(self) -> Recipe:
        chosen = self._unfitted.parse(list(self.job.settings))
        length = {key: chosen[key] for key in ("steps", "epochs") if key in chosen}
        examples = len(self._data.splits["train"].labels)
        return defaults.with_length(self._unfitted, self.job.preset, examples, length)

    @functools.cached_property
    def _noise(self) -> Any:
        from dbt_tf.data.inputs import held_size
        from dbt_tf.tasks.own import screen_noise

        return screen_noise(self.job.noise, held_size(self._unfitted), self._data.digests)

    def _say_once(self, notes: list[str]) -> None:
        for note in notes:
            if note not in self._said:
                self._said.add(note)
                say(note)
