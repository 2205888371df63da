"""The table of the places where `--backbone` finds a network."""

from pkgutil import resolve_name

from dbt_tf.backbones.sources.source import Source
from dbt_tf.utils.errors import InputError

SOURCES = [
    "dbt_tf.backbones.sources.keras_file:KerasFile",
    "dbt_tf.backbones.sources.ours:Ours",
    "dbt_tf.backbones.sources.applications:Applications",
    "dbt_tf.backbones.sources.hugging_face:HuggingFace",
]


def find_source(name: str) -> tuple[Source, str]:
    """The first source that has the network, and its spelling there. An exact match comes before others.

    Letter case alone tells Keras's `ResNet50` from our `resnet50`.
    """
    sources = [resolve_name(entry)() for entry in SOURCES]
    if not (found := [(source, spelled) for source in sources if (spelled := source.spelled(name))]):
        raise InputError(f"--backbone {name}: expected {'; or '.join(source.expected for source in sources)}")
    return min(found, key=lambda entry: entry[1] != name)
