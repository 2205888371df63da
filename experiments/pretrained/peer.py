"""pytorch-ood's detectors, with their default settings, on a run's own features and logits."""

from importlib.util import find_spec
from pathlib import Path

from dbt_tf.data.reading import read_examples
from dbt_tf.data.screening import Screened
from dbt_tf.evaluation.statistics import auroc
from dbt_tf.gating.network import Network
from dbt_tf.runs.trained import Trained
from dbt_tf.utils.progress import say


def peer_aurocs(trained: Trained, table: Path, outside: Screened) -> dict[str, float]:
    if find_spec("pytorch_ood") is None:
        say("pytorch-ood is not installed, so its detectors are left out")
        return {}
    import torch
    from pytorch_ood import detector

    splits, network = read_examples(table, trained.recipe).parts, Network.of(trained)
    train, real, others = (
        {name: torch.tensor(x) for name, x in network.measure(rows, "features", "outputs").items()}
        for rows in (splits["train"].rows, splits["validation"].rows, outside.rows)
    )
    labels = torch.tensor(splits["train"].labels).long()
    kernel, bias = map(torch.tensor, trained.backbone.get_weights()[-2:])
    on_features = {
        "Mahalanobis": detector.Mahalanobis(None),
        "RMD": detector.RMD(None),
        "KNN": detector.KNN(None),
        "ViM": detector.ViM(None, d=len(bias), w=kernel.T, b=bias),
    }
    found = {}
    for name, peer in on_features.items():
        peer.fit_features(train["features"], labels)
        found[name] = [peer.predict_features(x["features"]) for x in (others, real)]
    for name, peer in {
        "MaxSoftmax": detector.MaxSoftmax(None),
        "EnergyBased": detector.EnergyBased(None),
    }.items():
        found[name] = [peer.predict_logits(x["outputs"]) for x in (others, real)]
    return {name: auroc(*(x.detach().numpy() for x in scores)).value for name, scores in found.items()}
