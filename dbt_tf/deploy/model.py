"""`GatedModel`: what `train`, `load` and `gate` return."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name

from dbt_tf.deploy.card import Card
from dbt_tf.deploy.exporting.export import Exported, destination, export_model
from dbt_tf.deploy.predictor import Predictor
from dbt_tf.deploy.scoring import evaluate_trained
from dbt_tf.gating import thresholds
from dbt_tf.gating.network import Namer, Network
from dbt_tf.kinds import KINDS, Kind
from dbt_tf.options import GateOptions, NamingOptions, Tests
from dbt_tf.recipes.own import KerasRecipe
from dbt_tf.reporting.report import refresh_report
from dbt_tf.reporting.scores import Scores, final_evaluation
from dbt_tf.runs.folder import RunFolder
from dbt_tf.runs.measurements import Evaluation
from dbt_tf.runs.trained import Trained
from dbt_tf.utils.errors import InputError, one_line
from dbt_tf.utils.files import locked, state_of
from dbt_tf.utils.keras_files import load_model
from dbt_tf.utils.keywords import Inputs, LabelledArrays, PathLike, as_path, checked, path_of

_CACHE_SIZE = 4  # of gated graphs, and of galleries


class GatedModel(Predictor):
    """A trained model that answers what it knows, and refuses what it does not.

    It holds all that it needs in memory, so its folder may be moved, replaced or deleted.

    Example:
        model = dbt_tf.load("run")
        model.predict("new.jpg")  # [{"file": "new.jpg", "label": "cat", "accepted": True, ...}]
    """

    def __init__(self, trained: Trained, evaluations: Sequence[Evaluation] = ()) -> None:
        self._trained, self._evaluations = trained, evaluations
        # A path comes with the state of its files, so that a change in those is noticed.
        self._cached_network = functools.lru_cache(_CACHE_SIZE)(
            lambda options, _state: thresholds.as_asked(trained, options)
        )
        self._cached_namer = functools.lru_cache(_CACHE_SIZE)(lambda naming, _state: self._namer(naming))
        self._cached_naming = functools.lru_cache(_CACHE_SIZE)(
            lambda network, namer: replace(network, namer=namer)
        )

    def __repr__(self) -> str:
        answers = "embeddings" if self._trained.recipe.embeds else f"{len(self.class_names):,} classes"
        if self.people:
            answers = f"{len(self.people):,} people"
        return f"<GatedModel: {self._trained.recipe.summary}; {answers}>"

    @property
    def scores(self) -> Scores:
        """What it scored when it was made, such as `validation/top1_accuracy`. Printing shows intervals."""
        return Scores([final_evaluation(self._trained), *self._evaluations])

    @checked
    def evaluate(
        self,
        *,
        labelled: PathLike | LabelledArrays | None = None,
        outside: Inputs | None = None,
        inside: Inputs | None = None,
        keep: float | None = None,
        calibration: Inputs | None = None,
        gate_score: str | None = None,
        label_column: str | int | None = None,
        path_column: str | int | None = None,
        label_pattern: str | re.Pattern[str] | None = None,
        ignore_tables: bool = False,
        pairs: PathLike | Iterable[PathLike] = (),
        images: PathLike | None = None,
        ijb: PathLike | None = None,
        ytf: PathLike | None = None,
        splits: PathLike | None = None,
        angles: PathLike | None = None,
        distractors: PathLike | None = None,
        gallery: PathLike | None = None,
        probes: PathLike | None = None,
    ) -> Scores:
        """Return scores on new data, by name. A run's folder keeps them, and adds them to its report.

        Args:
            labelled: Data to take the accuracy on: a path as for `train`, `(x, y)`, or a dataset of those.
            outside: Inputs of no class, to test the gate on. They should not come from the noise's source.
            inside: Real inputs to set against those, instead of the ones that calibrate the gate.
            keep, calibration, gate_score: As for `predict`.
            label_column, path_column, label_pattern, ignore_tables: As for `train`, to read `labelled`.
            pairs, images, ijb, ytf, splits, angles, distractors, gallery, probes: The data of the face
                protocols, as `dbt-tf evaluate --help` explains them.

        Returns:
            A dictionary of fractions. Printing it shows their intervals too.

        Example:
            scores = model.evaluate(labelled="new_photos", outside="other_things")
            scores["labelled/top1_accuracy"], scores["outside/gate_auroc"]
        """
        gate = {"keep": keep, "calibration": calibration, "gate_score": gate_score}
        layout = {"label_column": label_column, "path_column": path_column, "label_pattern": label_pattern}
        faces = {"pairs": pairs, "images": images, "ijb": ijb, "ytf": ytf, "splits": splits, "angles": angles}
        faces |= {"distractors": distractors, "gallery": gallery, "probes": probes}
        tests = Tests.of(
            labelled=labelled,
            outside=outside,
            inside=inside,
            ignore_tables=ignore_tables,
            **gate,
            **layout,
            **faces,
        )
        return evaluate_trained(self._trained, tests)

    @checked
    def export(
        self,
        out: PathLike | None = None,
        *,
        format: str | None = None,
        gate: bool | None = None,
        keep: float | None = None,
        calibration: Inputs | None = None,
        gate_score: str | None = None,
        early_exit: bool = False,
        int8: bool = False,
        gallery: PathLike | None = None,
        false_match_rate: float | None = None,
        threshold: float | None = None,
    ) -> Exported:
        """Write the model with its preprocessing, for a runtime that needs no dbt-tf.

        The file is kept only if it answers as `predict` does. It replaces nothing but an earlier export.

        Args:
            out: The file or folder. The default is in the run's `exported/`.
            format: `onnx`, `tflite` or `savedmodel`. The default goes by the ending of `out`.
            gate: Whether to add `in_domain_score` and `accepted`. The default is as in `predict`.
            keep, calibration, gate_score, early_exit, gallery, false_match_rate, threshold: As for `predict`.
            int8: Stores the weights of an ONNX or TFLite file in 8 bits, and measures what that changes.

        Returns:
            The path, the input, the outputs and the thresholds. Printing it shows them.

        Example:
            print(model.export("model.onnx", early_exit=True, int8=True))
        """
        options = GateOptions(keep, calibration, gate_score, early_exit)
        if gate is False and options.given:
            raise InputError(f"{options.given[0]}: sets the gate, which --no-gate leaves out")
        stem = "model"
        if early_exit:
            stem = "early-exit"
        elif gate or gate_score:
            stem = "gated"
        kind, path = destination(self._trained, as_path(out), format, f"{stem}-int8" if int8 else stem)
        if gate is False:
            network = Network.of(self._trained)
        else:
            network = thresholds.gated(self._trained, options) if gate else self._network(options)
        network = self._with_names(network, NamingOptions(as_path(gallery), false_match_rate, threshold))
        return export_model(self._trained, network, self._card_of(network), kind, path, int8)

    @checked
    def save(self, out: PathLike) -> None:
        """Write the model to a folder, with its report, for `dbt_tf.load` and the commands.

        It leaves out the checkpoints, so training cannot go on from there.

        Args:
            out: A new or empty folder. A model from `gate` that is there is replaced, but no trained run.

        Example:
            dbt_tf.gate(classifier, train=(x, y), validation=(x_val, y_val)).save("run")
        """
        folder = RunFolder(path_of(out))
        if folder.path.suffix.lower() in (".keras", ".h5", ".onnx", ".tflite"):
            raise InputError(f"{out}: `save` writes a folder. For one file, use `export`")
        folder.earlier()  # refuses a folder of other files, before the lock leaves its own there
        with locked(folder.path):
            if (earlier := folder.earlier()) and earlier.recipe.kind != KerasRecipe.kind:
                raise InputError(f"{out}: holds a trained run, which would be lost. Choose a new folder")

            def make_way(draft: RunFolder) -> None:
                _require_loadable(draft.inference_model)
                folder.forget_later_work()

            self._trained.written(folder, make_way)
        if self._trained.report_data is not None:
            refresh_report(folder.path)

    @functools.cached_property
    def _card(self) -> Card:
        return resolve_name(self._kind.card)(self._trained)

    @property
    def _kind(self) -> Kind:
        return KINDS[self._trained.recipe.kind]

    @property
    def _name(self) -> str:
        return str(self._trained)

    def _answerer(self, gate: GateOptions, naming: NamingOptions) -> tuple[Network, Card]:
        network = self._with_names(self._network(gate), naming)
        return network, self._card_of(network)

    def _card_of(self, network: Network) -> Card:
        card = replace(self._card, people=[], place_threshold=network.place_threshold)
        if namer := network.namer:
            return replace(card, people=namer.names[:-1], name_threshold=namer.threshold)
        return card

    def _network(self, options: GateOptions) -> Network:
        if options.calibration is None:
            return self._cached_network(options, None)
        if isinstance(options.calibration, str | os.PathLike):
            return self._cached_network(options, state_of(path_of(options.calibration)))
        return thresholds.as_asked(self._trained, options)

    def _with_names(self, network: Network, naming: NamingOptions) -> Network:
        if naming.given:
            self._require_face_run(naming.given[0])
        if naming.gallery or self._trained.recipe.has_gallery:
            namer = self._cached_namer(naming, naming.gallery and state_of(naming.gallery))
            return self._cached_naming(network, namer)
        if naming.given:
            raise InputError(f"{naming.given[0]}: needs --gallery")
        return network

    def _namer(self, naming: NamingOptions) -> Namer:
        assert self._kind.namer is not None
        return resolve_name(self._kind.namer)(self._trained, naming)


def _require_loadable(file: Path) -> None:
    try:
        load_model(file)
    except (TypeError, ValueError) as error:
        raise InputError(
            "save: this model could not be loaded again. Give its own layers a whole `get_config`, register "
            f"them with keras.saving.register_keras_serializable, and replace any Lambda ({one_line(error)})"
        ) from error
