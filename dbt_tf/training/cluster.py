"""This process's place among the hosts of `TF_CONFIG`. Imports no TensorFlow."""

import json
import os

from dbt_tf.data.pipeline.shards import WHOLE, Shard
from dbt_tf.utils.errors import InputError

_EXAMPLE = '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'
_ROLES = ("chief", "worker")


def place() -> Shard:
    """Host 0 is the chief."""
    if not (text := os.environ.get("TF_CONFIG", "").strip()):
        return WHOLE
    try:
        if not (config := json.loads(text)):
            return WHOLE
        cluster, task = config["cluster"], config["task"]
        if others := sorted(set(cluster) - set(_ROLES)):
            raise ValueError(f"it has the role {others[0]}, but only chief and worker are used")
        hosts = [(role, index) for role in _ROLES for index in range(len(cluster.get(role, [])))]
        if not all(isinstance(x, list) and all(":" in address for address in x) for x in cluster.values()):
            raise ValueError("each role needs a list of host:port")
        if (own := (task["type"], int(task["index"]))) not in hosts:
            raise ValueError("its task is not in its cluster")
    except (KeyError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"TF_CONFIG: {cause}. Expected the form {_EXAMPLE}") from error
    return Shard(hosts.index(own), len(hosts))


def require_one_host() -> None:
    if place().hosts > 1:
        raise InputError("TF_CONFIG: names several hosts, which can make single runs but not a series")
