"""The two public models of the preset `faces`, which come from the hub by a pinned revision and checksum."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from dbt_tf.utils.errors import InputError


class PublicModel(NamedTuple):
    """A file on the hub. `otherwise` tells a user who cannot reach it what to do."""

    name: str
    repo: str
    file: str
    revision: str
    sha256: str
    otherwise: str

    def downloaded(self) -> Path:
        from dbt_tf.backbones.hub.checkpoint import download  # which imports Keras

        try:
            path = download(self.repo, self.file, self.revision)
        except InputError as error:
            raise InputError(
                f"{error}. {self.name} is public: you can also download it elsewhere, and {self.otherwise}"
            ) from error
        if not self.is_in(path):
            raise InputError(
                f"{path.resolve()}: has the wrong checksum for {self.name}. Delete it, and try again"
            )
        return path

    def is_in(self, path: Path) -> bool:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == self.sha256


SFACE_MODEL = PublicModel(
    "SFace",
    "opencv/face_recognition_sface",
    "face_recognition_sface_2021dec.onnx",
    "3d7082438a6e4551e840c9b2bb60b71e8da4b524",
    "0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79",
    "give --backbone FILE",
)
YUNET_MODEL = PublicModel(
    "YuNet",
    "opencv/face_detection_yunet",
    "face_detection_yunet_2023mar.onnx",
    "3cc26e7f1014a5ee5d74a42acee58bafc9d0a310",
    "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
    "give --set face_finder=FILE. Or give --set face_finder=mtcnn, which needs no download",
)
