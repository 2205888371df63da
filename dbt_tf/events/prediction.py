"""`predict` for files that have a time: a row for each event of a recording or a video."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

import numpy as np

from dbt_tf.data.formats.audio import Clips, SoundFiles, header_length
from dbt_tf.data.formats.sound_files import header
from dbt_tf.data.inputs import list_files, open_files
from dbt_tf.data.names import IMAGE, is_video
from dbt_tf.data.screening import Screened
from dbt_tf.deploy.prediction import NEEDS_VIDEO, NOTHING_TO_DRAW, Prediction, Row, names_of
from dbt_tf.events.pieces import Piece, events, frames
from dbt_tf.events.windows import Windows
from dbt_tf.options import FRAME_RATE
from dbt_tf.reporting.rows import Value, answer_of
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import require_replaceable, write_bytes
from dbt_tf.utils.keywords import Inputs
from dbt_tf.utils.progress import say


@dataclass
class TimedPrediction(Prediction):
    """A recording or a video is "timed". If any input is, all rows have a `start` and an `end`."""

    _timed: set[str] = field(default_factory=set)
    _drawings: dict[str, Path] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._windows = Windows(**self.card.windows) if self.card.windows else None

    def rows(self, inputs: Inputs) -> Iterator[Row]:
        for row in super().rows(inputs):
            yield {"file": None, "start": None, "end": None} | row if self._timed else row

    def _of_files(self, paths: list[Path]) -> Iterator[Row]:
        intake = self.card.intake
        files = [str(Path(x)) for x in list_files(paths, intake, with_videos=intake.kind == IMAGE)]
        self._timed = set(filter(self._is_timed, files))
        if not self._timed:
            opened = open_files(files, intake, paths, tolerant=True)
            self._prepare(names_of(opened.rows))
            yield from self._whole(opened)
            return
        self._prepare(files)
        has_rows = False
        for is_timed, neighbours in groupby(files, self._timed.__contains__):
            for part in [[file] for file in neighbours] if is_timed else [list(neighbours)]:
                try:
                    for row in self._of_part(part):
                        has_rows = True
                        yield row
                except InputError as error:
                    if len(files) == 1 and not has_rows:
                        raise
                    say(str(error))
                    self._unreadable.append(str(error))

    def _of_part(self, files: list[str]) -> Iterator[Row]:
        """Yield the rows of one timed file, or of several others."""
        file, path = files[0], Path(files[0])
        if file not in self._timed:
            yield from self._whole(open_files(files, self.card.intake, list(map(Path, files)), tolerant=True))
        elif self._windows:
            yield from self._events(file, self._recording(path))
        else:
            yield from self._events(file, frames(path, self.frame_rate or FRAME_RATE, self._answers))

    def _of_arrays(self, opened: Screened) -> Iterator[Row]:
        arrays, windows = opened.rows, self._windows
        if windows:
            self._timed = set(map(arrays.name, np.flatnonzero(arrays.lengths > windows.longest_clip)))
        self._prepare(names_of(arrays))
        if not (windows and self._timed):
            yield from self._whole(opened)
            return
        for index, name in enumerate(names_of(arrays)):
            if name in self._timed:
                yield from self._events(name, windows.pieces(arrays, index, self.model))
            else:
                yield next(self._answers(Clips([arrays.read(index)]))) | {"file": name}

    def _is_timed(self, file: str) -> bool:
        if not self._windows:
            return is_video(file)
        try:
            return header_length(Path(file)) > self._windows.longest_clip
        except InputError:  # it is reported when it is read
            return False

    def _prepare(self, names: list[str]) -> None:
        """Refuse the flags that do not suit the inputs, and choose where the drawings go."""
        has_videos = bool(self._timed) and not self._windows
        if self.frame_rate and not has_videos:
            raise InputError(NEEDS_VIDEO)
        if has_videos and not (self.card.class_names or self.card.people):
            raise InputError(f"{min(self._timed)}: a video needs a --gallery, to say who appears when")
        if self.draw is None:
            return
        drawn = list(filter(self._is_drawn, names))
        if not drawn:
            raise InputError(NOTHING_TO_DRAW)
        if len(drawn) < len(names):
            say(f"--draw: {len(names) - len(drawn):,} file(s) have one answer, and so no timeline")
        self._drawings = drawing_paths(drawn, self._timed, self.draw)

    def _is_drawn(self, name: str) -> bool:
        return name in self._timed

    def _recording(self, path: Path) -> Iterator[Piece]:
        assert self._windows
        yield from self._windows.pieces(SoundFiles(Path(), [str(path)]), 0, self.model)
        if shortfall := header(path).shortfall:
            raise InputError(f"{path}: {shortfall}")

    def _events(self, name: str, pieces: Iterable[Piece]) -> Iterator[Row]:
        drawn, seconds = [], 0.0

        def measured() -> Iterator[Piece]:
            nonlocal seconds
            for piece in pieces:
                seconds = piece.end
                yield piece

        try:
            for row in events(name, measured()):
                drawn += [row] if self.draw else []
                yield row
        except GeneratorExit:  # the reader has left, as `head` does, and a part would pass for the whole
            drawn = []
            raise
        finally:  # a damaged file is drawn up to there
            if drawn:
                draw_timeline(drawn, seconds, self._drawings[name])


def drawing_paths(names: Sequence[str], timed: Collection[str], folder: Path) -> dict[str, Path]:
    """Return where each file's drawing goes. A place that holds anything but an earlier one is refused.

    Args:
        timed: The names of the files that get a timeline.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--draw {folder}: is a file, not a folder")
    files = [Path(os.path.abspath(name)) for name in names]
    root, paths = os.path.commonpath([file.parent for file in files]), {}
    for name, file in zip(names, files, strict=True):
        own, ending = str(file.relative_to(root)), ".png" if name in timed else ".jpg"
        paths[name] = path = folder / (own if own.lower().endswith(ending) else own + ending)
        if path.resolve() == file.resolve():
            raise InputError(f"--draw {folder}: would replace {name} by its drawing. Choose another folder")
        require_replaceable(path, flag="--draw")
    return paths


def draw_timeline(rows: Sequence[Mapping[str, Value]], seconds: float, path: Path) -> None:
    """Write a picture of one file's events, as `predict` gave them."""
    from dbt_tf.reporting.charts import timeline  # Matplotlib is slow to import

    spans = defaultdict(list)
    for row in rows:
        if (answer := answer_of(row)) is not None:
            spans[answer].append((float(str(row["start"])), float(str(row["end"]))))
    path.parent.mkdir(parents=True, exist_ok=True)
    write_bytes(path, timeline(Path(str(rows[0]["file"])).name, dict(sorted(spans.items())), seconds))
