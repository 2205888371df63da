"""`predict` for a face network: a row for each face in a photo, and for each track in a video."""

import base64
import functools
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from dbt_tf.data.examples import Rows
from dbt_tf.data.formats.images import Images
from dbt_tf.data.inputs import images_in
from dbt_tf.data.screening import say_left_out, too_many
from dbt_tf.deploy.prediction import Answerer, Row, refused, rows_of
from dbt_tf.events.pieces import Piece, UpToDamage
from dbt_tf.events.prediction import TimedPrediction
from dbt_tf.faces.photos import Searcher, Seen, in_batches
from dbt_tf.faces.tracks import clarity, glimpse, is_cut, tracks
from dbt_tf.utils.threads import in_threads

_OF_A_PHOTO = ("faces", "box")  # the columns that aligned crops do without


class FacePrediction(TimedPrediction):
    """Finds the faces in each photo or frame. An unreadable photo shows only when its turn comes."""

    @functools.cached_property
    def _searcher(self) -> Searcher:
        yunet = base64.b64decode(self.card.face_finder) if self.card.face_finder else None
        return Searcher(yunet, () if self.find_faces else self.card.crop_sides)

    def _is_drawn(self, name: str) -> bool:
        return True

    def _opened(self, files: list[str], given: list[Path]) -> Rows:
        return images_in(files, self.card.intake, given)

    def _answers(self, inputs: Rows) -> Iterator[Row]:
        assert isinstance(inputs, Images)
        left_out = _OF_A_PHOTO if not (self.draw or self._timed) and self._are_crops(inputs) else ()
        seen, problems = self._searcher.each(inputs, keeps_pixels=bool(self.draw)), list[str]()
        for index, (photo, rows) in enumerate(rows_by_photo(seen, self.model, self.card.hidden)):
            if photo.problem:
                problems.append(photo.problem)
                continue
            if photo.pixels is not None:
                from dbt_tf.faces.drawings import draw_faces  # Matplotlib's fonts are slow to import

                draw_faces(photo.pixels, rows, self._drawings[inputs.name(index)])
            yield from ({"file": inputs.name(index), **_without(row, left_out)} for row in rows)
        if len(problems) == len(inputs):
            raise too_many("the photos", problems, len(inputs), all_tried=True)
        say_left_out(problems)
        self._unreadable += problems

    def _are_crops(self, images: Images) -> bool:
        sides = map(images.side_lengths, range(len(images)))
        return all(len(own) < 2 and own <= set(self._searcher.crop_sides) for own in sides)

    def _video(self, path: Path, rate: float) -> Iterator[Piece]:
        from dbt_tf.events.videos import Frame, read_frames

        readable, times = UpToDamage(read_frames(path, rate)), deque[tuple[float, float, bool]]()

        def timed() -> Iterator[Frame]:
            before = np.zeros(0)
            for frame in readable:
                now = glimpse(frame.pixels)
                times.append((frame.start, frame.end, not len(before) or is_cut(before, now)))
                before = now
                yield frame

        seen = in_threads(lambda frame: self._searcher.look_at(frame.pixels), timed())
        for photo, rows in rows_by_photo(seen, self.model):
            start, end, is_after_cut = times.popleft()
            clarities = [*map(clarity, photo.crops, (face.landmarks for face in photo.faces))] or [0.0]
            for row, own in zip(rows, clarities, strict=True):
                yield Piece(start, end, row, is_after_cut=is_after_cut, clarity=own)
        readable.check()

    def _merged(self, pieces: Iterable[Piece]) -> Iterator[Piece]:
        return tracks(pieces, self.card.name_threshold)

    def _events(self, name: str, pieces: Iterable[Piece]) -> Iterator[Row]:
        return (_without(row, self.card.hidden) for row in super()._events(name, pieces))


def rows_by_photo(
    photos: Iterable[Seen], model: Answerer, hidden: Collection[str] = ()
) -> Iterator[tuple[Seen, list[Row]]]:
    """Yield each photo with a row for each face. A photo without one gets a row with the same columns."""
    for batch, crops in in_batches(photos):
        answers = list(rows_of(crops, model, hidden))
        remaining, blank = iter(answers), refused(answers[0])
        for photo in batch:
            boxes = [face.box.round().astype(int).tolist() for face in photo.faces]
            rows = zip(boxes, islice(remaining, len(boxes)), strict=True) if boxes else [(None, blank)]
            yield photo, [{"faces": len(boxes), "box": box, **row} for box, row in rows]


def _without(row: Row, columns: Collection[str]) -> Row:
    return {name: value for name, value in row.items() if name not in columns}
