"""A stand-in for Hugging Face's hub, on this machine.

with local_hub(tmp_path / "cache") as hub:
    hub.add("owner/name", "model.onnx", b"content")
    ...  # this process now downloads from it, and so does one started with `hub.environment`
"""

import hashlib
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from huggingface_hub import hf_hub_download

SLOW = "slow"  # a fault: no answer for a second


class LocalHub(ThreadingHTTPServer):
    """Serves its files under any revision.

    Attributes:
        commit: What a branch points to.
        faults: By method, what the next requests get instead of their answer: a status, or `SLOW`.
        gated: The models that need the token `TOKEN`.
        requests: The method, revision and file of each request so far.
    """

    TOKEN = "made-up"

    def __init__(self, cache):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files, self.gated, self.requests = {}, set(), []
        self.faults = {"HEAD": [], "GET": []}
        self.commit = "1" * 40
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.environment = {
            "HF_ENDPOINT": self.url,
            "HF_HUB_CACHE": str(cache),
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_TOKEN": "none",
        }

    def add(self, repo, file, content):
        self.files.setdefault(repo, {})[file] = content

    def add_folder(self, repo, folder):
        for path in folder.iterdir():
            self.add(repo, path.name, path.read_bytes())


@contextmanager
def local_hub(cache):
    """Yield a `LocalHub` that `huggingface_hub` uses, with an empty cache and no pause between retries."""
    with LocalHub(cache) as hub, pytest.MonkeyPatch.context() as patch:
        for name, value in hub.environment.items():
            patch.setenv(name, value)
        constants = {
            "ENDPOINT": hub.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": hub.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(cache),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }
        for name, value in constants.items():
            patch.setattr(f"huggingface_hub.constants.{name}", value)
        patch.setattr("huggingface_hub.utils._http.time", SimpleNamespace(sleep=lambda seconds: None))
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        with suppress(ConnectionError):  # the client gave up on a slow answer
            status, headers, content = self._answer()
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(content)}).items():
                self.send_header(name, value)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(content)

    do_HEAD = do_GET

    def _answer(self):
        hub = self.server
        repo, revision, file = re.fullmatch(r"/(.+)/resolve/([^/]+)/(.+)", self.path).groups()
        hub.requests.append((self.command, revision, file))
        if faults := hub.faults[self.command]:
            if (fault := faults.pop(0)) != SLOW:
                return fault, {}, b""
            threading.Event().wait(1)
        if repo not in hub.files:
            return 404, {"X-Error-Code": "RepoNotFound", "X-Error-Message": "Repository not found"}, b""
        if repo in hub.gated and self.headers["Authorization"] != f"Bearer {hub.TOKEN}":
            return 401, {"X-Error-Code": "GatedRepo", "X-Error-Message": "Access is restricted"}, b""
        headers = {"X-Repo-Commit": revision if len(revision) == 40 else hub.commit}
        if file not in hub.files[repo]:
            return 404, headers | {"X-Error-Code": "EntryNotFound", "X-Error-Message": "Entry not found"}, b""
        content = hub.files[repo][file]
        return 200, headers | {"ETag": hashlib.sha256(content).hexdigest()}, content

    def log_message(self, *arguments):
        pass


def require_hub(model):
    try:
        hf_hub_download(model, "config.json")
    except OSError as error:
        pytest.skip(f"the hub is out of reach: {error}")
