"""Downloads, from a small server that answers as the hub does."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from theodolite import TheodoliteError
from theodolite.io.hub import download
from theodolite.io.model_file import locate_weights
from theodolite.networks import hub as models


class Hub(BaseHTTPRequestHandler):
    """Each file holds its own address. A file named `cut` breaks off."""

    def do_HEAD(self):
        self.send_response(200)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", '"1"')
        self.send_header("Content-Length", "100")
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(b"" if self.path.endswith("cut") else self.path.ljust(100).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        yield address
        server.shutdown()


@pytest.mark.parametrize(
    ("typed", "asked"),
    [("", "main"), ("@v1.2", "v1.2"), ("@refs/pr/3", "refs%2Fpr%2F3"), ("@a%2Fb", "a%2Fb")],
)
def test_an_address_names_a_repository_a_revision_and_a_file(hub, typed, asked):
    path = locate_weights(f"hf://owner/repo{typed}/in/m.pth")
    assert path.read_text().strip() == f"/owner/repo/resolve/{asked}/in/m.pth"


@pytest.mark.parametrize("address", ["owner/repo", "owner/repo@v1", "owner/repo@/m.pth"])
def test_an_incomplete_address_is_named(address):
    with pytest.raises(TheodoliteError, match="names no file"):
        locate_weights(f"hf://{address}")


def test_without_a_writable_cache_the_file_goes_to_ours(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "hub/token"))
    (tmp_path / "hub").touch()
    assert locate_weights("hf://owner/repo/m.pth").is_relative_to(os.environ["THEODOLITE_CACHE"])


def test_a_download_that_breaks_off_gives_one_line(hub, tmp_path):
    program = "import sys, time; time.sleep = lambda _: None; from theodolite.cli import main; "
    command = "export", "stereo", "--weights", "hf://owner/repo/cut", "-o", tmp_path / "out"
    done = subprocess.run(
        [sys.executable, "-c", program + "sys.exit(main())", *command],
        env=os.environ | {"HF_ENDPOINT": hub, "HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "0"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2
    [line] = done.stderr.splitlines()
    assert line.startswith("error: cannot download hf://owner/repo/cut: ")


def test_a_damaged_model_in_the_cache_is_downloaded_again(hub, monkeypatch):
    model = models.HubModel(id="owner/repo", revision="a" * 40)
    monkeypatch.delenv("THEODOLITE_MODELS", raising=False)
    path = download(model.id, models.FILE, model.revision)
    monkeypatch.setitem(models._CHECKSUMS, model, models._checksum(path))
    intact = path.read_bytes()
    for damaged in intact[:50], intact.replace(b"owner", b"0wner"):
        path.write_bytes(damaged)
        assert models.locate_hub_model(model).read_bytes() == intact
