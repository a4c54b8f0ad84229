"""Downloads, against a server on loopback."""

import hashlib
import http.server
import math
import pickle
import shutil
import socket
import threading
import types
from pathlib import Path

import pooch
import pytest

import zoo
from tests.files import blobs, rings_and_chains, save, save_tu
from zoo.data import download, planetoid
from zoo.data.catalogue import SOURCES, Source


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests += 1
        fault = server.fault if server.requests <= server.fault_count else None
        if isinstance(fault, int):
            return self.send_error(fault)
        if fault == "no response":
            return self.rfile.read(1)  # until the client disconnects
        body = b"<html>Quota exceeded</html>" if fault == "html" else server.body
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        if fault in ("html", "mislabelled"):
            self.send_header("Content-Type", "text/html; charset=utf-8")
        self.end_headers()
        bodies = {"cut off": body[:100], "stall": body[:100], "corrupt": body[::-1]}
        self.wfile.write(bodies.get(fault, body))
        return self.rfile.read(1) if fault == "stall" else None

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.body = Path(save(tmp_path / "served.npz", blobs())).read_bytes()
        server.requests, server.fault = 0, None
        server.fault_count = math.inf
        monkeypatch.setattr(pooch.core, "time", types.SimpleNamespace(sleep=lambda seconds: None))
        server.files = {"blobs.npz": hashlib.sha256(server.body).hexdigest()}
        server.url = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setitem(
            SOURCES, "blobs", Source("blobs", "", "", "npz", server.url, server.files)
        )
        monkeypatch.setenv("ZOO_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_downloads_once_with_a_progress_bar_and_again_if_the_copy_rots(server, tmp_path, capsys):
    assert zoo.load_dataset("blobs").digest == zoo.load_dataset("blobs").digest
    printed = capsys.readouterr()
    assert (server.requests, printed.out) == (1, "")
    assert "100%" in printed.err
    (tmp_path / "cache/data/blobs/blobs.npz").write_bytes(b"rot")
    assert len(zoo.load_dataset("blobs").labels) == 90
    assert server.requests == 2


@pytest.mark.parametrize("fault", [503, 429, "cut off", "corrupt"])
def test_transient_failure_is_retried(server, fault):
    server.fault = fault
    server.fault_count = 3
    assert len(zoo.load_dataset("blobs").labels) == 90
    assert server.requests == 4


def test_correct_file_with_an_html_content_type_is_accepted(server):
    server.fault = "mislabelled"
    assert len(zoo.load_dataset("blobs").labels) == 90


def test_truncated_file_without_a_published_hash_is_downloaded_again(server):
    source = Source("blobs", "", "", "npz", server.url, {"blobs.npz": ""})
    download.fetch(source)["blobs.npz"].write_bytes(server.body[:100])
    for _ in range(2):
        assert download.fetch(source)["blobs.npz"].read_bytes() == server.body
    assert server.requests == 2


@pytest.mark.parametrize(
    ("fault", "cause", "request_count"),
    [
        ("cut off", "connection closed before the end", 4),
        ("corrupt", "wrong SHA-256", 4),
        (503, "HTTP 503 Service Unavailable", 4),
        ("stall", "no data for 0.05 s", None),
        ("no response", "no data for 0.05 s", None),
        (404, "HTTP 404", 1),
        ("html", "HTML page.*quota", 1),
    ],
)
def test_failed_download_names_its_cause_and_leaves_no_file(
    server, tmp_path, monkeypatch, fault, cause, request_count
):
    server.fault = fault
    with monkeypatch.context() as patch, pytest.raises(zoo.InputError, match=cause):
        if request_count is None:
            patch.setattr(download, "READ_TIMEOUT_SECONDS", 0.05)
        zoo.load_dataset("blobs")
    assert request_count in (None, server.requests)
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    server.fault = None
    assert len(zoo.load_dataset("blobs").labels) == 90


def test_an_archive_is_checked_by_its_members_and_fetched_once(server, tmp_path, monkeypatch):
    folder = save_tu(tmp_path / "TOY", rings_and_chains())
    files = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.iterdir()}
    source = Source("toy", "", "", "tu", server.url, files, "TOY", "TOY.zip")
    monkeypatch.setitem(SOURCES, "toy", source)

    def serve():
        server.body = Path(shutil.make_archive(tmp_path / "a", "zip", tmp_path, "TOY")).read_bytes()

    serve()
    assert (
        zoo.load_dataset("toy").digest
        == zoo.load_dataset("TOY").digest
        == zoo.load_dataset(folder).digest
    )
    assert server.requests == 1
    (folder / "toy_A.txt").write_text("1, 2")
    (tmp_path / "cache/data/TOY/toy_A.txt").unlink()
    serve()
    with pytest.raises(zoo.InputError, match="wrong SHA-256"):
        zoo.load_dataset("toy")
    assert not (tmp_path / "cache/data/TOY/toy_A.txt").exists()


def test_offline_the_error_says_what_to_do(server, tmp_path, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/"
        monkeypatch.setitem(SOURCES, "blobs", Source("blobs", "", "", "npz", url, server.files))
        with pytest.raises(zoo.InputError) as refusal:
            zoo.load_dataset("blobs")
    for fact in (
        f"{url}blobs.npz",
        str(tmp_path / "cache/data/blobs"),
        "ZOO_DATA",
        "citeseer",
        "refused",
    ):
        assert fact in str(refusal.value)


def test_zoo_data_comes_first_and_is_never_written(server, tmp_path, monkeypatch):
    folder = tmp_path / "mine" / "blobs"
    folder.mkdir(parents=True)
    monkeypatch.setenv("ZOO_DATA", str(folder.parent))
    zoo.load_dataset("blobs")
    assert (server.requests, list(folder.iterdir())) == (1, [])
    (folder / "blobs.npz").write_bytes(b"mine")
    with pytest.raises(zoo.InputError, match="not the published file"):
        zoo.load_dataset("blobs")
    assert (folder / "blobs.npz").read_bytes() == b"mine"


def test_nothing_is_unpickled_before_its_hash_is_checked(tmp_path, monkeypatch):
    (tmp_path / "cora").mkdir()
    for name in SOURCES["cora"].files:
        (tmp_path / "cora" / name).write_bytes(pickle.dumps([]))
    monkeypatch.setenv("ZOO_DATA", str(tmp_path))
    monkeypatch.setattr(planetoid, "_AllowListUnpickler", lambda *_, **__: pytest.fail("unpickled"))
    with pytest.raises(zoo.InputError, match="SHA-256 differs"):
        zoo.load_dataset("cora")
