"""One call of `predict`: which inputs are answered whole, and which are cut into pieces of time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

import numpy as np

from dbt_tf.data.examples import Rows
from dbt_tf.data.formats.audio import Clips, SoundFiles, header_length
from dbt_tf.data.formats.images import Images
from dbt_tf.data.formats.sound_files import header
from dbt_tf.data.names import IMAGE, is_video
from dbt_tf.data.screening import Screened
from dbt_tf.deploy.card import Card
from dbt_tf.deploy.inputs import are_paths, as_items, is_crop, is_dataset, list_files, open_files, open_inputs
from dbt_tf.deploy.options import FRAME_RATE, Inputs, path_of
from dbt_tf.deploy.pieces import Piece, events, frames
from dbt_tf.deploy.rows import Answerer, Row, rows_by_face, rows_by_file
from dbt_tf.reporting import drawing
from dbt_tf.utils.errors import InputError, UnreadableFiles
from dbt_tf.utils.progress import say


@dataclass
class Prediction:
    """A recording or a video is "timed". If any input is, all rows have a `start` and an `end`.

    The fields after `model` are the flags of the same names.
    """

    card: Card
    model: Answerer
    find_faces: bool
    draw: Path | None
    frame_rate: float | None
    _timed: set[str] = field(default_factory=set)
    _drawings: dict[str, Path] = field(default_factory=dict)
    _unreadable: list[str] = field(default_factory=list)

    def rows(self, inputs: Inputs) -> Iterator[Row]:
        """Yield the rows in the order of the inputs, and then raise an error if any file was unreadable."""
        items = None if is_dataset(inputs) else as_items(inputs)
        if items is not None and not len(items):
            return
        if items is not None and are_paths(items):
            rows = self._of_files(list(map(path_of, items)))
        else:
            rows = self._of_arrays(open_inputs(inputs if items is None else items, self.card.intake))
        for row in rows:
            yield {"file": None, "start": None, "end": None} | row if self._timed else row
        if self._unreadable:
            raise UnreadableFiles(self._unreadable, [])

    def _of_files(self, paths: list[Path]) -> Iterator[Row]:
        intake = self.card.intake
        files = [str(Path(x)) for x in list_files(paths, intake, with_videos=intake.kind == IMAGE)]
        self._timed = set(filter(self._is_timed, files))
        if not self._timed:
            opened = open_files(files, intake, paths, tolerant=True)
            self._prepare(_names(opened.rows))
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
        elif self.card.windows:
            yield from self._events(file, self._recording(path))
        else:
            yield from self._events(file, frames(path, self.frame_rate or FRAME_RATE, self._answers))

    def _of_arrays(self, opened: Screened) -> Iterator[Row]:
        arrays, windows = opened.rows, self.card.windows
        if windows:
            self._timed = set(map(arrays.name, np.flatnonzero(arrays.lengths > windows.longest_clip)))
        self._prepare(_names(arrays))
        if not (windows and self._timed):
            yield from self._whole(opened)
            return
        for index, name in enumerate(_names(arrays)):
            if name in self._timed:
                yield from self._events(name, windows.pieces(arrays, index, self.model))
            else:
                yield next(self._answers(Clips([arrays.read(index)]))) | {"file": name}

    def _is_timed(self, file: str) -> bool:
        if not self.card.windows:
            return is_video(file)
        try:
            return header_length(Path(file)) > self.card.windows.longest_clip
        except InputError:  # it is reported when it is read
            return False

    def _prepare(self, names: list[str]) -> None:
        """Refuse the flags that do not suit the inputs, and choose where the drawings go."""
        is_for_faces, has_videos = bool(self.card.crop_sides), bool(self._timed) and not self.card.windows
        if self.frame_rate and not has_videos:
            raise InputError("--frame-rate: needs a video, and a run of images or faces")
        if has_videos and not (self.card.class_names or self.card.people):
            raise InputError(f"{min(self._timed)}: a video needs a --gallery, to say who appears when")
        if self.draw is None:
            return
        drawn = [name for name in names if is_for_faces or name in self._timed]
        if not drawn:
            raise InputError("--draw: needs a face run, a recording or a video")
        if len(drawn) < len(names):
            say(f"--draw: {len(names) - len(drawn):,} file(s) have one answer, and so no timeline")
        self._drawings = drawing.drawing_paths(drawn, self._timed, self.draw)

    def _whole(self, opened: Screened) -> Iterator[Row]:
        self._unreadable += opened.unreadable
        inputs, drawn = opened.rows, []
        for row in self._answers(inputs):
            drawn += [row] if row["file"] in self._drawings else []
            yield row
        if drawn:
            drawing.draw_faces(inputs, drawn, self._drawings)

    def _answers(self, inputs: Rows) -> Iterator[Row]:
        sides = self.card.crop_sides
        if sides and isinstance(inputs, Images):
            are_crops = (is_crop(inputs.decode(index), sides) for index in range(len(inputs)))
            if self.find_faces or self.draw or self._timed or not all(are_crops):
                return rows_by_face(inputs, self.model, () if self.find_faces else sides)
        return rows_by_file(inputs, self.model)

    def _recording(self, path: Path) -> Iterator[Piece]:
        assert self.card.windows
        yield from self.card.windows.pieces(SoundFiles(Path(), [str(path)]), 0, self.model)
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
                drawing.draw_timeline(drawn, seconds, self._drawings[name])


def _names(inputs: Rows) -> list[str]:
    return [inputs.name(index) for index in range(len(inputs))]
