"""Writes an aligned crop for each photo, at the same relative path. A kill loses one chunk of photos."""

from collections import Counter
from pathlib import Path, PurePosixPath

import numpy as np

from dbt_tf.data.folders import ImageFolder
from dbt_tf.data.formats.images import ImageFiles, encode, resize
from dbt_tf.data.names import ALIGNED, ALIGNED_FORMAT
from dbt_tf.data.pipeline.python_calls import reader_errors
from dbt_tf.faces.alignment import SIDE, smooth_warp
from dbt_tf.faces.finding import Face
from dbt_tf.faces.mtcnn_finder import FaceFinder, Photo, read_photos
from dbt_tf.paper.ytf import labelled_centres
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import write_bytes, writing_csv
from dbt_tf.utils.fingerprints import digest
from dbt_tf.utils.progress import progress_bar, say
from dbt_tf.utils.storage import read_json, write_json

_MISSED_SHARE = 0.5  # of the shorter side: about what a face takes of an LFW photo


class Crops(ImageFiles):
    """The crops of `photos`, by the photos' numbers. `landmarks` are NaN where no face was found.

    `outsized` marks the photos that have a larger face than the one taken.
    """

    def __init__(self, photos: ImageFolder, out: Path) -> None:
        super().__init__(out, _crop_paths(photos.paths))
        self.photos = photos
        self._centres = labelled_centres(photos)
        self._source = source_fingerprint(photos)
        self._done = 0
        if (out / ALIGNED).exists():
            state = read_json(out / ALIGNED, ALIGNED_FORMAT, source=str, photos=int)
            if state["photos"] and state["source"] != self._source:
                raise InputError(f"--out {out}: holds the crops of other photos. Choose a new folder")
            self._done = state["photos"]
        out.mkdir(parents=True, exist_ok=True)
        self._save_state()
        self.landmarks = _array(out / "landmarks.npy", bool(self._done), "<f4", (len(self), 5, 2))
        resumes = bool(self._done) and (out / "outsized.npy").exists()
        self.outsized = _array(out / "outsized.npy", resumes, "?", (len(self),))

    @property
    def missed(self) -> np.ndarray:
        return np.isnan(self.landmarks[:, 0, 0])

    def align(self) -> None:
        """Align the photos that are not done yet."""
        if self._done:
            say(f"resuming after {self._done:,} of {len(self):,} photos")
            self._restore_deleted()
        if self._centres is not None:
            say(f"{self.photos.root}: has YTF's labelled boxes, which choose the face in each frame")
        if self._done < len(self):
            finder = FaceFinder()
            with reader_errors(), progress_bar("aligning", len(self), self._done, "photo") as bar:
                for chunk in read_photos(self.photos, np.arange(self._done, len(self))):
                    self._align_chunk(chunk, finder)
                    bar.update(len(chunk))
        self._write_manifest()

    def keep_missed(self) -> None:
        """Give each photo without a face its middle as its crop, or the place that YTF labels."""
        for index in np.flatnonzero(self.missed).tolist():
            pixels = self.photos.decode(index)
            side = max(1, round(_MISSED_SHARE * min(pixels.shape[:2])))
            room = np.subtract(pixels.shape[1::-1], side)
            centre = self._centre(index)
            left, top = room // 2 if centre is None else np.clip(centre - side / 2, 0, room).astype(int)
            self._write(index, resize(pixels[top : top + side, left : left + side], SIDE, SIDE))

    def _align_chunk(self, chunk: list[Photo], finder: FaceFinder) -> None:
        self.landmarks[self._done : self._done + len(chunk)] = np.nan
        readable = [photo for photo in chunk if photo.pixels.size]
        for photo in chunk:
            if not photo.pixels.size:
                say(f"{self.photos.name(photo.index)}: left out (not a readable image)")
        for photo, faces in zip(readable, finder.sure([photo.pixels for photo in readable]), strict=True):
            centre = self._centre(photo.index, photo.shrunk_by)
            if (face := _subject(faces, photo, centre)) is not None:
                self.landmarks[photo.index] = points = face.scaled(photo.shrunk_by).landmarks
                self.outsized[photo.index] = centre is None and any(x.area > face.area for x in faces)
                self._write(photo.index, smooth_warp(photo.whole(self.photos), points))
        self.landmarks.flush()
        self.outsized.flush()
        self._done += len(chunk)
        self._save_state()

    def _restore_deleted(self) -> None:
        aligned = np.flatnonzero(~self.missed[: self._done]).tolist()
        if deleted := [index for index in aligned if not (self.root / self.paths[index]).exists()]:
            say(f"writing {len(deleted):,} deleted crop(s) again, such as {self.paths[deleted[0]]}")
        for index in deleted:
            self._write(index, smooth_warp(self.photos.decode(index), self.landmarks[index]))

    def _centre(self, index: int, shrunk_by: float = 1) -> np.ndarray | None:
        if self._centres is None or np.isnan(self._centres[index]).any():
            return None
        return self._centres[index] / shrunk_by

    def _write(self, index: int, pixels: np.ndarray) -> None:
        (path := self.root / self.paths[index]).parent.mkdir(parents=True, exist_ok=True)
        write_bytes(path, encode(pixels))

    def _save_state(self) -> None:
        state = {"source": self._source, "photos": self._done, "total": len(self)}
        write_json(self.root / ALIGNED, ALIGNED_FORMAT, state)

    def _write_manifest(self) -> None:
        root = self.photos.root.resolve()  # an absolute path never starts like a spreadsheet's formula
        with writing_csv(self.root / "landmarks.csv") as manifest:
            manifest.writerow(["photo", *(f"{axis}{point}" for point in range(1, 6) for axis in "xy")])
            for path, points in zip(self.photos.paths, self.landmarks, strict=True):
                manifest.writerow([root / path, *("" if np.isnan(x) else f"{x:.2f}" for x in points.flat)])
        with writing_csv(self.root / "outsized.csv") as listed:
            listed.writerows(
                [["photo"], *([root / self.photos.paths[x]] for x in self.outsized.nonzero()[0])]
            )


def source_fingerprint(photos: ImageFolder) -> str:
    centres = labelled_centres(photos)
    return digest(photos.fingerprint(), "" if centres is None else centres)


def _crop_paths(photos: list[str]) -> list[str]:
    """Return each path with `.jpg` as its ending, or after its ending where two crops would share a name."""
    paths = [str(PurePosixPath(photo).with_suffix(".jpg")) for photo in photos]
    claims = Counter(paths)
    for index, photo in enumerate(photos):
        if claims[paths[index]] > 1 and paths[index] != photo:
            paths[index] = f"{photo}.jpg"
            while claims[paths[index]]:
                paths[index] += ".jpg"
            claims[paths[index]] = 1
    return paths


def _array(path: Path, resumes: bool, dtype: str, shape: tuple[int, ...]) -> np.memmap:
    try:
        return np.lib.format.open_memmap(path, "r+" if resumes else "w+", dtype, shape)
    except ValueError as error:
        raise InputError(f"{path}: damaged. Choose a new --out") from error


def _subject(faces: list[Face], photo: Photo, centre: np.ndarray | None) -> Face | None:
    """Return the face nearest the photo's middle or, if a `centre` is labelled, the one on it."""
    point = np.array(photo.pixels.shape[1::-1]) / 2 if centre is None else centre
    among = [face for face in faces if centre is None or face.holds(centre)]
    return min(among, key=lambda face: face.distance(point), default=None)
