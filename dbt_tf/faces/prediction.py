"""`predict` for a face network: a row for each face, and copies of the photos with the names drawn in."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from dbt_tf.data.examples import Rows
from dbt_tf.data.formats.images import Images
from dbt_tf.data.screening import Screened
from dbt_tf.deploy.prediction import Answerer, Row, refused, rows_of
from dbt_tf.events.drawings import write_drawing
from dbt_tf.events.prediction import TimedPrediction
from dbt_tf.faces.alignment import is_crop
from dbt_tf.faces.gallery import UNKNOWN
from dbt_tf.reporting.rows import Value
from dbt_tf.utils.environment import start_tensorflow
from dbt_tf.utils.progress import with_progress
from dbt_tf.utils.text import printable

_NAMED, _UNKNOWN, _REFUSED = "#00795a", "#b45000", "#666666"


class FacePrediction(TimedPrediction):
    """Finds the faces in each photo or frame, unless all the inputs are aligned crops."""

    def _is_drawn(self, name: str) -> bool:
        return True

    def _whole(self, opened: Screened) -> Iterator[Row]:
        drawn = []
        for row in super()._whole(opened):
            drawn += [row] if self.draw else []
            yield row
        if drawn:
            draw_faces(opened.rows, drawn, self._drawings)

    def _answers(self, inputs: Rows) -> Iterator[Row]:
        assert isinstance(inputs, Images)
        sides = self.card.crop_sides
        are_crops = (is_crop(inputs.decode(index), sides) for index in range(len(inputs)))
        if self.find_faces or self.draw or self._timed or not all(are_crops):
            return rows_by_face(inputs, self.model, () if self.find_faces else sides, self.card.hidden)
        return super()._answers(inputs)


def rows_by_face(
    photos: Images, model: Answerer, crop_sides: Collection[int], hidden: Collection[str] = ()
) -> Iterator[Row]:
    """Yield a row for each face in the photos. A photo without one gets a row with the same columns."""
    start_tensorflow()  # for MTCNN, even if the model needs none
    from dbt_tf.faces.finding import faces_in

    for found in faces_in(photos, crop_sides):
        answers = list(rows_of(found.crops, model, hidden))
        rows = iter(answers)
        for photo, faces in found.faces.items():
            start: Row = {"file": photos.name(photo), "faces": len(faces)}
            for face in faces:
                yield {**start, "box": face.box.round().astype(int).tolist(), **next(rows)}
            if not faces:
                yield {**start, "box": None, **refused(answers[0])}


def draw_faces(photos: Images, rows: Sequence[Mapping[str, Value]], paths: Mapping[str, Path]) -> None:
    """Write each photo with the faces in its `rows`, as `predict` gave them."""
    rows_by_file = defaultdict(list)
    for row in rows:
        rows_by_file[row["file"]].append(row)
    for index in with_progress(range(len(photos)), len(photos), "drawing"):
        image, path = Image.fromarray(photos.decode(index)), paths[photos.name(index)]
        for row in rows_by_file[photos.name(index)]:
            if isinstance(box := row["box"], list):
                _draw_face(image, box, row)
        write_drawing(image, path)


def _draw_face(image: Image.Image, box: Sequence[float], row: Mapping[str, Value]) -> None:
    from dbt_tf.reporting.fonts import font_for

    name = str(row.get("person", "face"))
    colour = _UNKNOWN if name == UNKNOWN else _NAMED
    if row.get("accepted") is False:
        name, colour = "refused", _REFUSED
    size = max(11, max(image.size) // 50)
    pen, text = ImageDraw.Draw(image), printable(name)
    font = ImageFont.truetype(font_for(text), size)
    pen.rectangle(box, outline=colour, width=max(2, size // 6))
    width, height = pen.textlength(text, font) + size / 2, 1.4 * size
    left, top = max(0, min(box[0], image.width - width)), min(box[3], image.height - height)
    pen.rectangle([left, top, left + width, top + height], fill=colour)
    pen.text((left + width / 2, top + height / 2), text, "white", font, anchor="mm")
