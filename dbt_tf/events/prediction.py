"""`predict` for files that have a time: a row for each event of a recording or a video."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import compress, groupby
from pathlib import Path

import numpy as np

from dbt_tf.data.examples import Rows
from dbt_tf.data.formats.audio import Clips, SoundFiles, Sounds, header_length
from dbt_tf.data.formats.images import Images
from dbt_tf.data.formats.sound_files import header
from dbt_tf.data.inputs import list_files
from dbt_tf.data.names import IMAGE, is_video
from dbt_tf.deploy.prediction import NEEDS_VIDEO, NOTHING_TO_DRAW, Prediction, Row, answers_of, names_of
from dbt_tf.events.drawings import draw_places, draw_timeline, drawing_paths, without_drawings
from dbt_tf.events.pieces import Piece, events, frames, merged
from dbt_tf.events.windows import Windows
from dbt_tf.options import FRAME_RATE
from dbt_tf.utils.errors import InputError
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
        if self.draw:
            files = without_drawings(files, self.draw)
        self._timed = set(filter(self._is_timed, files))
        if not self._timed:
            yield from super()._of_arrays(self._opened(files, paths))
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
            yield from self._answers(self._opened(files, list(map(Path, files))))
        elif self._windows:
            yield from self._events(file, self._recording(path))
        else:
            yield from self._events(file, self._video(path, self.frame_rate or FRAME_RATE))

    def _video(self, path: Path, rate: float) -> Iterator[Piece]:
        return frames(path, rate, super()._answers)

    def _of_arrays(self, arrays: Rows) -> Iterator[Row]:
        windows = self._windows
        if not (windows and isinstance(arrays, Sounds) and (arrays.lengths > windows.longest_clip).any()):
            yield from super()._of_arrays(arrays)
            return
        self._timed = set(compress(names_of(arrays), arrays.lengths > windows.longest_clip))
        self._prepare(names_of(arrays))
        for index, name in enumerate(names_of(arrays)):
            if name in self._timed:
                yield from self._events(
                    name, windows.pieces(arrays, index, self.model, self.card.place_threshold)
                )
            else:
                yield from self._looked_at(Clips([arrays.read(index)]), [name])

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
        return name in self._timed or self.card.place_threshold is not None

    def _answers(self, inputs: Rows) -> Iterator[Row]:
        if not self.draw or self.card.place_threshold is None:
            return super()._answers(inputs)
        assert isinstance(inputs, Images | Sounds)
        return self._looked_at(inputs, names_of(inputs))

    def _looked_at(self, inputs: Images | Sounds, names: list[str]) -> Iterator[Row]:
        """Yield each input's row, and for --draw, show where the head looked."""
        for index, (row, places) in enumerate(answers_of(inputs, self.model, self.card.hidden)):
            if self.draw and places is not None:
                draw_places(inputs, index, places, self._drawings[names[index]])
            yield {"file": names[index], **row}

    def _recording(self, path: Path) -> Iterator[Piece]:
        assert self._windows
        yield from self._windows.pieces(
            SoundFiles(Path(), [str(path)]), 0, self.model, self.card.place_threshold
        )
        if shortfall := header(path).shortfall:
            raise InputError(f"{path}: {shortfall}")

    def _merged(self, pieces: Iterable[Piece]) -> Iterator[Piece]:
        return merged(pieces)

    def _events(self, name: str, pieces: Iterable[Piece]) -> Iterator[Row]:
        drawn, curve, seconds = [], list[np.ndarray](), 0.0

        def measured() -> Iterator[Piece]:
            nonlocal seconds
            for piece in pieces:
                seconds = piece.end
                if self.draw and piece.curve is not None and len(piece.curve):
                    curve.append(piece.curve)
                yield piece

        try:
            for row in events(name, measured(), self._merged):
                drawn += [row] if self.draw else []
                yield row
        except GeneratorExit:  # the reader has left, as `head` does, and a part would pass for the whole
            drawn = []
            raise
        finally:  # a damaged file is drawn up to there
            if drawn:
                draw_timeline(drawn, seconds, self._drawings[name], np.concatenate(curve) if curve else None)
