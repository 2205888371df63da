"""What `dbt-tf predict` does for an ONNX file and one photo, written with onnxruntime.

python benchmarks/peers/label_photo.py MODEL PHOTO
"""

import sys

import numpy as np
import onnxruntime
from PIL import Image


def main(model: str, photo: str) -> None:
    image = np.asarray(Image.open(photo).convert("RGB"))[None]
    print(onnxruntime.InferenceSession(model).run(["label", "accepted"], {"image": image}))


if __name__ == "__main__":
    main(*sys.argv[1:])
