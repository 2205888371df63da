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
    """Return the first source that has the network `name`, and the name as that source spells it.

    An exact match comes first, since letter case alone tells Keras's `ResNet50` from our `resnet50`.
    """
    sources: list[Source] = [resolve_name(entry)() for entry in SOURCES]
    matches = []
    for source in sources:
        spelled = source.spelled(name)
        if spelled:
            matches.append((source, spelled))
    if not matches:
        raise InputError(f"--backbone {name}: expected {'; or '.join(source.expected for source in sources)}")
    exact_matches = [(source, spelled) for source, spelled in matches if spelled == name]
    return (exact_matches or matches)[0]
