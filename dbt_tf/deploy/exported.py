"""`ExportedModel`: what `load` returns for an ONNX file."""

from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from dbt_tf.data.examples import Rows
from dbt_tf.data.formats.arrays import Arrays
from dbt_tf.data.formats.audio import FULL_SCALE, RATE, Sounds, is_one_batch
from dbt_tf.data.formats.images import Images, Pixels
from dbt_tf.deploy.card import KEY, Card, seems_of_faces
from dbt_tf.deploy.prediction import Answerer
from dbt_tf.deploy.predictor import Predictor
from dbt_tf.options import GateOptions, NamingOptions
from dbt_tf.utils.environment import require_extra, turn_telemetry_off
from dbt_tf.utils.errors import InputError, one_line
from dbt_tf.utils.progress import with_progress
from dbt_tf.utils.threads import in_threads

_MOST_ROWS = 128
_MOST_PIXELS = 2 * 112**2  # larger batches leave the processor's cache


class ExportedModel(Predictor):
    """An ONNX file from `export`, on onnxruntime. Only a run whose faces MTCNN finds needs TensorFlow.

    Its thresholds and its gallery are those that it was exported with.

    Example:
        dbt_tf.load("model.onnx").predict("night.wav")
    """

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise InputError(f"{path}: no such file")
        require_extra("onnx", "onnxruntime")
        turn_telemetry_off()
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3  # errors only
        if seems_of_faces(path):  # a face is too small to share among the cores, so each takes its own
            options.intra_op_num_threads = 1
        try:
            session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # its errors share no other type
            raise InputError(f"{path}: not a readable ONNX file ({one_line(error)})") from error
        try:
            self._own_card = Card.from_json(session.get_modelmeta().custom_metadata_map[KEY])
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{path}: is no export of this version of dbt-tf. If it is an earlier one, export the run "
                "again. If it is a face network, give it to `train` as --backbone"
            ) from error
        self._path, self._session = path, session

    def __repr__(self) -> str:
        return f"<ExportedModel: {self._path}>"

    def outputs(self, rows: Rows) -> Iterator[dict[str, np.ndarray]]:
        """Yield the file's outputs by their names, for some inputs at a time."""
        (raw,) = self._session.get_inputs()
        names = [output.name for output in self._session.get_outputs()]

        def answer(batch: np.ndarray) -> dict[str, np.ndarray]:
            return dict(zip(names, self._session.run(names, {raw.name: batch}), strict=True))

        batches = self._batches(rows)
        return in_threads(answer, batches) if self._card.crop_sides else map(answer, batches)

    def curves(self, rows: Rows) -> Iterator[np.ndarray]:
        """onnxruntime runs the whole file, whichever outputs it is asked for."""
        return (curve for outputs in self.outputs(rows) for curve in outputs["place_scores"])

    @property
    def _card(self) -> Card:
        return self._own_card

    @property
    def _name(self) -> str:
        return str(self._path)

    def _answerer(self, gate: GateOptions, naming: NamingOptions) -> tuple[Answerer, Card]:
        if given := gate.given + naming.given:
            raise InputError(f"{given[0]}: is fixed in {self._path}. Give it to `export`, or use the run")
        return self, self._card

    def _batches(self, rows: Rows) -> Iterator[np.ndarray]:
        """Inputs of one shape go together, and others alone."""
        if is_one_batch(rows):
            rows = Arrays(np.stack(rows.clips) / np.float32(FULL_SCALE))
        if isinstance(rows, Pixels):
            for (height, width, _), alike in groupby(rows.arrays, np.shape):
                while some := list(islice(alike, max(1, _MOST_PIXELS // (height * width)))):
                    yield np.stack(some)
            return
        step = _MOST_ROWS if isinstance(rows, Arrays) else 1
        starts = range(0, len(rows), step)
        for start in with_progress(starts, len(starts), f"scoring {len(rows):,} inputs"):
            if isinstance(rows, Images):
                yield rows.decode(start)[None]
            elif isinstance(rows, Sounds):
                samples = rows.read(start, count=self._card.intake.longest_seconds * RATE)
                yield samples[None].astype(np.float32) / FULL_SCALE
            else:
                assert isinstance(rows, Arrays)
                yield rows.values[start : start + step]
