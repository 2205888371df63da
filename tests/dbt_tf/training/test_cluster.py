import pytest

from dbt_tf.training import cluster
from dbt_tf.utils.errors import InputError


def config(roles, task='"type": "worker", "index": 0'):
    return f'{{"cluster": {{{roles}}}, "task": {{{task}}}}}'


def test_a_chief_comes_before_the_workers(monkeypatch):
    monkeypatch.setenv("TF_CONFIG", config('"worker": ["b:1", "c:1"], "chief": ["a:1"]'))
    assert cluster.place() == (1, 3)
    with pytest.raises(InputError, match="single runs but not a series"):
        cluster.require_one_host()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{'cluster': 1}", "double quotes"),
        ('{"cluster": {}}', "it lacks 'task'"),
        (config('"worker": ["a:1"], "ps": ["b:1"]'), "the role ps"),
        (config('"worker": "a:1"'), "a list of host:port"),
        (config('"worker": ["a:1"]', '"type": "worker", "index": 1'), "not in its cluster"),
    ],
)
def test_a_wrong_config_is_named(monkeypatch, text, message):
    monkeypatch.setenv("TF_CONFIG", text)
    with pytest.raises(InputError, match=f"TF_CONFIG: .*{message}"):
        cluster.place()
