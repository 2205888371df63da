"""Makes the `Card` of a trained model."""

from dataclasses import replace

from dbt_tf.deploy.card import Card
from dbt_tf.deploy.inputs import Intake
from dbt_tf.deploy.network import crop_sides_of
from dbt_tf.deploy.sample import raw_rows
from dbt_tf.deploy.windows import Windows
from dbt_tf.recipes.own import PeopleRecipe
from dbt_tf.recipes.recipe import FaceRecipe, SpeakerRecipe
from dbt_tf.runs.trained import Trained


def card_of(trained: Trained) -> Card:
    recipe = trained.recipe
    people = trained.gallery.enrolled.names.tolist() if trained.gallery else []
    card = Card(Intake.of(recipe), list(trained.description.class_names), people)
    if isinstance(recipe, FaceRecipe):
        hidden = ["embedding"] if isinstance(recipe, PeopleRecipe) else []
        return replace(card, crop_sides=crop_sides_of(trained.backbone), hidden=hidden)
    if isinstance(recipe, SpeakerRecipe):
        sample = list(raw_rows(trained.validation_sample or {}))
        return replace(card, windows=Windows.of(recipe, trained.trained_on.get("lengths"), sample))
    return card
