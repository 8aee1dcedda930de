"""Hub ids, against a server on this machine that answers as the Hub does."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from preshape import PreshapeError, Recipe

COMMIT = "a" * 40
VIT = {"image_processor_type": "ViTImageProcessor", "size": 8}


class Hub(BaseHTTPRequestHandler):
    """`server.files` holds a config, or the status to answer with."""

    def do_HEAD(self):
        if "/resolve/" not in self.path:  # now and then, the client asks for lists of its own
            self.send_error(404)
            return b""
        name = self.path.split("/", 5)[5]
        self.server.requests.append(name)
        found = self.server.files.get(name, 404)
        body = b"" if isinstance(found, int) else json.dumps(found).encode()
        self.send_response(found if isinstance(found, int) else 200)
        if not (found == 404 and self.server.is_mirror):
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("X-Error-Code", "EntryNotFound" if found == 404 else "")
        self.send_header("ETag", hashlib.sha1(body).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def do_GET(self):
        body = self.do_HEAD()
        self.wfile.write(b"" if self.server.breaks else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    constants = pytest.importorskip("huggingface_hub.constants")
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.files, server.requests, server.waits = {"preprocessor_config.json": VIT}, [], []
    server.is_mirror = server.breaks = False
    address = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(constants, "ENDPOINT", address)
    template = address + "/{repo_id}/resolve/{revision}/{filename}"
    for module in ("constants", "file_download"):  # an older client keeps a copy in the second
        monkeypatch.setattr(f"huggingface_hub.{module}.HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr("time.sleep", server.waits.append)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def size_for(model):
    return Recipe.from_model(model).transform((5, 5)).output_size[0]


@pytest.mark.parametrize("is_mirror", [False, True])
def test_a_cached_model_does_not_wait_for_a_hub_that_is_gone(is_mirror, hub, capfd):
    hub.is_mirror = is_mirror
    assert size_for("some/model") == 8
    hub.shutdown()
    hub.server_close()
    assert size_for("some/model") == 8
    with pytest.raises(PreshapeError, match="cannot be reached"):
        size_for("some/other")
    assert (hub.waits, capfd.readouterr().err) == ([], "")


def test_a_cached_model_outlives_a_busy_hub(hub):
    assert size_for("some/model") == 8
    hub.files, hub.requests[:] = {"processor_config.json": 503, "preprocessor_config.json": 503}, []
    assert size_for("some/model") == 8
    assert (len(hub.requests), hub.waits) == (1, [])


@pytest.mark.parametrize("status", [403, 429, 503])
def test_an_error_is_not_taken_for_a_missing_file(status, hub):
    hub.files["processor_config.json"] = status
    for _ in range(2):  # the second time, the other config is in the cache
        with pytest.raises(PreshapeError, match=f"answered {status} .* for its processor_config.json"):
            size_for("some/model")
    assert not hub.waits


def test_a_download_that_breaks_is_one_line(hub, capfd, caplog):
    hub.breaks = True
    with pytest.raises(
        PreshapeError, match=r"^some/model: its \S+ could not be fetched from the Hub: [^\n]+$"
    ):
        size_for("some/model")
    assert (capfd.readouterr().err, caplog.text) == ("", "")


def test_a_new_process_prints_none_of_the_clients_retries(hub, tmp_path):
    hub.breaks = True
    address = f"http://127.0.0.1:{hub.server_port}"
    settings = {"HF_ENDPOINT": address, "HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "0"}
    script = (
        "import preshape, time; time.sleep = lambda seconds: None\n"
        "try: preshape.Recipe.from_model('some/model')\n"
        "except preshape.PreshapeError as error: print(error)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | settings | {"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"},
        capture_output=True,
        text=True,
    )
    assert ("could not be fetched" in done.stdout, done.stderr) == (True, "")


def test_a_subfolder_and_a_revision(hub):
    hub.files["parts/vision/preprocessor_config.json"] = VIT | {"size": 12}
    assert (size_for("some/model/parts/vision"), size_for("some/model/parts/vision@v2")) == (12, 12)
    assert all(name.startswith("parts/vision/") for name in hub.requests)
