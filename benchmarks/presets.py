"""The accuracy and the gates of the presets for pretrained networks, with their default settings."""

from collections.abc import Sequence
from pathlib import Path

import dbt_tf
from benchmarks.bench import (
    Bench,
    Figures,
    Splits,
    fifth_of,
    files_in,
    holding_out,
    mean_and_each,
    training_without,
)

_GATE_SCORES = ("gate", "mahalanobis", "react", "knn", "softmax", "energy")  # the first is the run's own


def animals(bench: Bench) -> Figures:
    """Hold out three fifths of the animals in turn. Test the gate on objects, and on unknown species."""
    species = bench.classes("animal_faces")
    models = _on_three_fifths(bench, "animals", species)
    yield "accuracy", _accuracy(models)
    yield from _aurocs("objects", models, bench.objects())
    yield from _aurocs("nine species", _on_three_fifths(bench, "species", species[::2]), species[1::2])


def sounds(bench: Bench) -> Figures:
    """Hold out each speaker of the digits, and each published fold of the everyday sounds."""
    models = [
        bench.train(f"digits-{speaker}", holding_out(bench.digits(), bench.digits(speaker), "val"))
        for speaker in bench.speakers()
    ]
    yield "spoken digits: accuracy", _accuracy(models)
    kinds = bench.classes("everyday_sounds")
    models = [
        bench.train(f"everyday-{fold}", holding_out(files_in(kinds), files_in(kinds, f"{fold}*"), "val"))
        for fold in "12345"
    ]
    yield "everyday sounds: accuracy", _accuracy(models)


def speakers(bench: Bench) -> Figures:
    each = [new_speaker(bench, speaker) for speaker in bench.speakers()]
    for name in each[0]:
        yield name, mean_and_each([figures[name] for figures in each])


def new_speaker(bench: Bench, speaker: str) -> dict[str, float]:
    """Train on the other speakers, with no split and no flag, and test on this one."""
    words = bench.digits(speaker)
    model = bench.train(f"without-{speaker}", training_without(bench.digits(), words))
    scores = model.evaluate(
        labelled=bench.table(f"only-{speaker}", dict.fromkeys(words, "test")),
        outside=bench.cut_like_digits("cut-events", files_in(bench.classes("everyday_sounds"))),
    )
    return {
        "reported accuracy": model.scores["validation/top1_accuracy"],
        "new speaker's accuracy": scores["labelled/top1_accuracy"],
        "new speaker's words accepted": scores["labelled/accepted"],
        "cut sounds accepted": scores["outside/accepted"],
    }


def cifar(bench: Bench) -> Figures:
    """Train on 10 images of each class of CIFAR-100, validate on 2, and test on 10."""
    splits: Splits = {}
    for folder in bench.classes("cifar100/train"):
        images = files_in([folder])
        splits |= holding_out(images[:12], images[10:12], "val")
    for folder in bench.classes("cifar100/test"):
        splits |= dict.fromkeys(files_in([folder])[:10], "test")
    for preset in ("pretrained", "finetune"):
        model = bench.train(f"cifar-{preset}", splits, preset=preset)
        yield f"`{preset}`: test accuracy", f"{model.scores['test/top1_accuracy']:.1%}"


def _on_three_fifths(bench: Bench, name: str, classes: list[Path]) -> list[dbt_tf.GatedModel]:
    return [
        bench.train(f"{name}-{number}", holding_out(files_in(classes), fifth_of(classes, number), "val"))
        for number in range(3)
    ]


def _accuracy(models: Sequence[dbt_tf.GatedModel]) -> str:
    return mean_and_each([model.scores["validation/top1_accuracy"] for model in models])


def _aurocs(title: str, models: Sequence[dbt_tf.GatedModel], outside: list[Path]) -> Figures:
    each = [model.evaluate(outside=outside) for model in models]
    for name in _GATE_SCORES:
        aurocs = [scores[f"outside/{name}_auroc"] for scores in each]
        yield f"AUROC against {title}: {name}", mean_and_each(aurocs)
