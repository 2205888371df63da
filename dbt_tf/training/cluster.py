"""This process's place among the hosts of `TF_CONFIG`. Imports no TensorFlow."""

import json
import os

from dbt_tf.data.pipeline.shards import WHOLE, Shard
from dbt_tf.utils.errors import InputError

_EXAMPLE = '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'
_ROLES = ("chief", "worker")


def place() -> Shard:
    """Return this host's number and the number of hosts. Host 0 is the chief."""
    text = os.environ.get("TF_CONFIG", "").strip()
    if not text:
        return WHOLE
    try:
        config = json.loads(text)
        if not config:
            return WHOLE
        cluster, task = config["cluster"], config["task"]
        unknown_roles = sorted(set(cluster) - set(_ROLES))
        if unknown_roles:
            raise ValueError(f"it has the role {unknown_roles[0]}, but only chief and worker are used")
        hosts = [(role, index) for role in _ROLES for index in range(len(cluster.get(role, [])))]
        for addresses in cluster.values():
            if not isinstance(addresses, list) or not all(":" in address for address in addresses):
                raise ValueError("each role needs a list of host:port")
        own = task["type"], int(task["index"])
        if own not in hosts:
            raise ValueError("its task is not in its cluster")
    except (KeyError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"TF_CONFIG: {cause}. Expected the form {_EXAMPLE}") from error
    return Shard(hosts.index(own), len(hosts))


def require_one_host() -> None:
    if place().hosts > 1:
        raise InputError("TF_CONFIG: names several hosts, which can make single runs but not a series")


def is_chief() -> bool:
    """Whether this is the host that writes the files and prints the results."""
    return place().number == 0
