"""What `dbt-tf predict` does for photos of people, written with the mtcnn package and onnxruntime.

    python benchmarks/peers/name_faces.py SFACE PHOTOS

It uses the package's batch mode, which is the quicker. Only its time is of use: the gallery that it searches
is made up, with a row for each photo.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
from mtcnn import MTCNN
from PIL import Image

BATCH_SIZE = 32
SIDE = 112
# Where ArcFace puts the eyes, the nose and the corners of the mouth.
TEMPLATE = np.array(
    [(38.2946, 51.6963), (73.5318, 51.5014), (56.0252, 71.7366), (41.5493, 92.3655), (70.7299, 92.2041)]
)


def main(sface: str, folder: str) -> None:
    files = sorted(Path(folder).rglob("*.jpg"))
    onnxruntime.set_default_logger_severity(3)
    detector, session = MTCNN(), onnxruntime.InferenceSession(sface)
    gallery = np.random.default_rng(0).standard_normal((len(files), 128), np.float32)
    for start in range(0, len(files), BATCH_SIZE):
        batch = files[start : start + BATCH_SIZE]
        photos = [np.array(Image.open(file).convert("RGB")) for file in batch]
        for file, photo, faces in zip(batch, photos, detector.detect_faces(photos), strict=True):
            for face in faces:
                landmarks = np.array(list(face["keypoints"].values()), float)
                transform, _ = cv2.estimateAffinePartial2D(landmarks, TEMPLATE, method=cv2.LMEDS)
                crop = cv2.warpAffine(photo, transform, (SIDE, SIDE))
                (embedding,) = session.run(None, {"data": crop.transpose(2, 0, 1)[None].astype(np.float32)})
                print(file, face["box"], np.argmax(gallery @ embedding[0]))


if __name__ == "__main__":
    main(*sys.argv[1:])
