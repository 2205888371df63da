"""The table of the kinds of run: how each is listed, split, trained, fed and scored.

The shared packages look a recipe's kind up here, and know no subject by name. An entry names its code as
`module:name`, which is imported when it is needed, so that reading the table imports no TensorFlow.
"""

from dataclasses import dataclass, replace

from dbt_tf.recipes.own import KerasRecipe, OwnImageRecipe, OwnSoundRecipe, PeopleRecipe
from dbt_tf.recipes.recipe import ClassificationRecipe, FaceRecipe, Recipe, SpeakerRecipe, ToyRecipe


@dataclass(frozen=True, kw_only=True)
class Kind:
    """One kind of run. The defaults are those of a classifier of a user's own images.

    Args:
        recipe: The class of its settings.
        reader: A `Reader`, which lists, checks and splits its examples.
        task: A `Task`, which gives training its network, batches, losses and scores.
        feed: A `Feed`, which takes its inputs to the network, in `predict` and in an export.
        card: Makes a trained model's `Card`: what `predict` must know beside the graph.
        prediction: A `Prediction`, which turns inputs into rows.
        scoring: Scores a trained model on `--labelled` and `--outside`.
        protocols: Opens any further tests that `evaluate` was asked for, such as `--pairs`.
        namer: Makes the last step of a graph that names the people of a gallery.
        verdict: Gives the first screen of its report.
        makes_noise: Whether it can do without `--noise`.
    """

    recipe: type[Recipe]
    reader: str = "dbt_tf.data.own:OwnReader"
    task: str = "dbt_tf.training.tasks.own:OwnImages"
    feed: str = "dbt_tf.gating.feeds:ImageFeed"
    card: str = "dbt_tf.deploy.card:card_of"
    prediction: str = "dbt_tf.events.prediction:TimedPrediction"
    scoring: str = "dbt_tf.deploy.scoring:score_classifier"
    protocols: str | None = None
    namer: str | None = None
    verdict: str = "dbt_tf.reporting.verdict:verdict_on"
    makes_noise: bool = True


IMAGES = Kind(recipe=OwnImageRecipe)
SOUNDS = Kind(
    recipe=OwnSoundRecipe,
    task="dbt_tf.training.tasks.own:OwnSounds",
    feed="dbt_tf.gating.feeds:SoundFeed",
    card="dbt_tf.events.windows:card_with_windows",
    scoring="dbt_tf.events.scoring:score_with_events",
)
FACES = Kind(
    recipe=FaceRecipe,
    reader="dbt_tf.faces.people:PeopleReader",
    task="dbt_tf.faces.task:FaceTask",
    feed="dbt_tf.faces.networks:FaceFeed",
    card="dbt_tf.faces.naming:card_with_faces",
    prediction="dbt_tf.faces.prediction:FacePrediction",
    protocols="dbt_tf.paper.protocols:open_protocols",
    namer="dbt_tf.faces.naming:namer_for",
    makes_noise=False,
)
ARRAYS = Kind(  # a model from `dbt_tf.gate`, which the user has trained
    recipe=KerasRecipe, feed="dbt_tf.gating.feeds:ArrayFeed", prediction="dbt_tf.deploy.prediction:Prediction"
)

# By the name that a run's folder stores.
KINDS = {
    kind.recipe.kind: kind
    for kind in (
        IMAGES,
        SOUNDS,
        FACES,
        ARRAYS,
        # The preset `faces` has a gallery in place of splits and steps.
        replace(
            FACES,
            recipe=PeopleRecipe,
            scoring="dbt_tf.faces.scoring:score_people",
            verdict="dbt_tf.faces.report:verdict_on_people",
        ),
        # The paper's other experiments split their data as its protocols say.
        replace(
            IMAGES,
            recipe=ClassificationRecipe,
            reader="dbt_tf.paper.image_sets:ImageSetReader",
            task="dbt_tf.training.tasks.images:ImageTask",
            makes_noise=False,
        ),
        replace(
            SOUNDS,
            recipe=SpeakerRecipe,
            reader="dbt_tf.paper.speech:SpeechReader",
            task="dbt_tf.training.tasks.sounds:SoundTask",
        ),
        Kind(
            recipe=ToyRecipe,
            reader="dbt_tf.paper.bits:BitsReader",
            task="dbt_tf.paper.toy:BitsTask",
            feed="dbt_tf.paper.toy:BitsFeed",
            prediction=ARRAYS.prediction,
        ),
    )
}
