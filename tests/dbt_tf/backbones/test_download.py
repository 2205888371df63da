import json

import pytest
from local_hub import SLOW, local_hub
from tiny_hub import write_dinov2

from dbt_tf.backbones.hub import open_checkpoint
from dbt_tf.backbones.hub.checkpoint import download
from dbt_tf.utils.errors import InputError

REPO = "some/model"


@pytest.fixture
def hub(tmp_path):
    with local_hub(tmp_path / "cache") as hub:
        hub.add(REPO, "file", b"content")
        yield hub


@pytest.mark.parametrize("method", ["HEAD", "GET"])
@pytest.mark.parametrize("fault", [429, 503, SLOW])
def test_one_bad_answer_does_not_end_a_download(hub, monkeypatch, method, fault):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT", 0.5)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DOWNLOAD_TIMEOUT", 0.5)
    hub.faults[method] = [fault]
    assert download(REPO, "file", "main").read_bytes() == b"content"
    # So a slow answer was given up at the user's time limit.
    assert hub.requests.count((method, "main", "file")) >= 2


@pytest.mark.parametrize("revision", ["main", "2" * 40])
def test_the_hub_is_not_asked_about_a_cached_file(hub, revision):
    first = download(REPO, "file", revision)
    hub.requests.clear()
    assert (download(REPO, "file", revision), hub.requests) == (first, [])


@pytest.mark.parametrize("method", ["HEAD", "GET"])
@pytest.mark.parametrize(("status", "cause"), [(429, "Too Many Requests"), (503, "Service Unavailable")])
def test_a_lasting_fault_is_the_cause(hub, method, status, cause):
    hub.faults[method] = [status] * 50
    with pytest.raises(InputError, match=rf"^hf://some/model/file: .* \(HTTP {status}: {cause}\)$"):
        download(REPO, "file", "main")


def test_a_gated_model_asks_for_the_token_and_comes_with_it(hub, monkeypatch):
    hub.gated.add(REPO)
    with pytest.raises(InputError, match=r"401: Access is restricted.*huggingface.co/some/model.*HF_TOKEN"):
        download(REPO, "file", "main")
    monkeypatch.setenv("HF_TOKEN", hub.TOKEN)
    assert download(REPO, "file", "main").read_bytes() == b"content"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("hf://some/typo", "Repository not found.*HF_TOKEN.*Check the name.*--preset small"),
        ("hf://too/many/parts", "Repo id must be.*Check the name"),
        ("hf://some/model", r"config\.json: .*Entry not found.*A model needs"),
    ],
)
def test_a_wrong_name_is_told_from_a_hub_that_is_down(hub, name, message):
    with pytest.raises(InputError, match=message):
        open_checkpoint(name)


def test_without_the_hub_the_error_has_the_cause_and_the_way_out(hub):
    hub.shutdown()
    hub.server_close()
    with pytest.raises(InputError, match=r"refused.*huggingface.co/some/model into a folder.*--preset small"):
        open_checkpoint(f"hf://{REPO}")


def test_a_model_in_shards_comes_from_one_commit_and_then_opens_without_the_hub(hub, tmp_path):
    folder = write_dinov2(tmp_path / "model")
    (folder / "model.safetensors").rename(folder / "shard.safetensors")
    (folder / "model.safetensors.index.json").write_text(
        json.dumps({"weight_map": {"a": "shard.safetensors"}})
    )
    hub.add_folder(REPO, folder)
    checkpoint = open_checkpoint(f"hf://{REPO}")
    assert checkpoint.revision == hub.commit
    assert [file.read_bytes() for file in checkpoint.files] == [(folder / "shard.safetensors").read_bytes()]
    assert {revision for _, revision, file in hub.requests if file != "config.json"} == {hub.commit}
    hub.requests.clear()
    hub.commit = "2" * 40
    assert (open_checkpoint(f"hf://{REPO}"), hub.requests) == (checkpoint, [])
