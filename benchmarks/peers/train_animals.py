"""What `dbt-tf train` does for a folder of photos, written with transformers and scikit-learn.

    python benchmarks/peers/train_animals.py DATA OUT

DATA has a folder for each class. The script fits a logistic regression and a Mahalanobis gate on DINOv2's
features, scores both in five folds, and saves them in OUT. It imports nothing of dbt-tf. Unlike our command,
it looks for no copies or groups among the files, saves no copy of the network, and writes no report.
"""

import argparse
import json
from pathlib import Path

import cv2
import joblib
import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.covariance import LedoitWolf
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler, normalize
from transformers import AutoModel

NETWORK = "facebook/dinov2-small"
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of its preprocessor
BATCH_SIZE = 32
FOLDS = 5
KEEP = 0.95  # the share of real inputs that the gate accepts

Floats = NDArray[np.floating]
Gate = dict[str, Floats]


def read_image(path: Path, size: int) -> NDArray[np.uint8]:
    pixels = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
    if pixels is None:
        raise ValueError(f"{path}: is no image")
    shrinking = pixels.shape[0] * pixels.shape[1] > size * size
    interpolation = cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(pixels, (size, size), interpolation=interpolation), np.uint8)


@torch.inference_mode()
def extract_features(files: list[Path], size: int) -> Floats:
    """Return each image's class token beside its mean patch."""
    network = AutoModel.from_pretrained(NETWORK).eval()
    features = []
    for start in range(0, len(files), BATCH_SIZE):
        images = np.stack([read_image(path, size) for path in files[start : start + BATCH_SIZE]])
        pixels = (torch.from_numpy(images) / 255 - torch.tensor(MEAN)) / torch.tensor(DEVIATION)
        tokens = network(pixel_values=pixels.permute(0, 3, 1, 2)).last_hidden_state
        features.append(torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1))
    return torch.cat(features).numpy()


def fit_classifier(features: Floats, labels: NDArray[np.integer]) -> Pipeline:
    regression = LogisticRegression(C=1000 / features.shape[1], class_weight="balanced", max_iter=1000)
    return make_pipeline(StandardScaler(), regression).fit(features, labels)


def fit_gate(features: Floats, labels: NDArray[np.integer]) -> Gate:
    """Return the classes' means of unit-length features, and the matrix that whitens their covariance."""
    points = normalize(features).astype(np.float64)
    means = np.stack([points[labels == label].mean(axis=0) for label in range(labels.max() + 1)])
    estimate = LedoitWolf(assume_centered=True, store_precision=False).fit(points - means[labels])
    whitening = np.linalg.inv(np.linalg.cholesky(estimate.covariance_)).T
    return {"means": means, "whitening": whitening}


def gate_scores(gate: Gate, features: Floats) -> Floats:
    """Return minus the Mahalanobis distance to the nearest class."""
    points, means = normalize(features) @ gate["whitening"], gate["means"] @ gate["whitening"]
    return -np.min([np.linalg.norm(points - mean, axis=1) for mean in means], axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    about = "default: %(default)s, which dbt-tf chooses for the animals"
    parser.add_argument("--image-size", type=int, default=168, help=about)
    args = parser.parse_args()

    files = sorted(path for path in args.data.glob("*/*") if path.suffix.lower() in (".jpg", ".jpeg", ".png"))
    class_names, labels = np.unique([path.parent.name for path in files], return_inverse=True)
    features = extract_features(files, args.image_size)

    is_right, scores = np.zeros(len(files), bool), np.zeros(len(files))
    for train, held_out in StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(features, labels):
        classifier = fit_classifier(features[train], labels[train])
        is_right[held_out] = classifier.predict(features[held_out]) == labels[held_out]
        scores[held_out] = gate_scores(fit_gate(features[train], labels[train]), features[held_out])
    results = {"accuracy": float(is_right.mean()), "threshold": float(np.quantile(scores, 1 - KEEP))}

    args.out.mkdir(parents=True, exist_ok=True)
    heads = {"classifier": fit_classifier(features, labels), "gate": fit_gate(features, labels)}
    joblib.dump({"class_names": class_names.tolist(), **heads, **results}, args.out / "heads.joblib")
    print(json.dumps(results))


if __name__ == "__main__":
    main()
