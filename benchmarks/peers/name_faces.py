"""What a user would write instead of the preset `faces`, with OpenCV's own calls and its usual threshold.

    python benchmarks/peers/name_faces.py YUNET SFACE GALLERY.npz PHOTOS...

If the gallery does not exist yet, the photos are enrolled into it, each under the name of its folder.
"""

import json
import sys
from pathlib import Path

import cv2
import numpy as np

SCORE = 0.7  # OpenCV's default of 0.9 misses many faces
SAME_PERSON = 0.363


def main(yunet: str, sface: str, gallery: str, *paths: str) -> None:
    detector = cv2.FaceDetectorYN.create(yunet, "", (320, 320), SCORE)
    recogniser = cv2.FaceRecognizerSF.create(sface, "")

    def faces(file: Path) -> list[tuple[np.ndarray, np.ndarray]]:
        photo = cv2.imread(str(file))
        assert photo is not None
        detector.setInputSize(photo.shape[1::-1])
        _, rows = detector.detect(photo)
        found = [
            (x, recogniser.feature(recogniser.alignCrop(photo, x))[0]) for x in ([] if rows is None else rows)
        ]
        return [(np.r_[row[:2], row[:2] + row[2:4]], x / np.linalg.norm(x)) for row, x in found]

    files = [
        x for path in map(Path, paths) for x in (sorted(path.rglob("*.jpg")) if path.is_dir() else [path])
    ]
    if not Path(gallery).exists():
        known = {
            x: max(found, key=lambda face: face[0][2] - face[0][0]) for x in files if (found := faces(x))
        }
        np.savez(gallery, names=[x.parent.name for x in known], embeddings=[x for _, x in known.values()])
        return
    names, embeddings = np.load(gallery).values()
    for file in files:
        for box, embedding in faces(file):
            cosines = embeddings @ embedding
            person = names[cosines.argmax()] if cosines.max() > SAME_PERSON else "unknown"
            print(json.dumps({"file": str(file), "box": box.tolist(), "person": person, "accepted": True}))


if __name__ == "__main__":
    main(*sys.argv[1:])
