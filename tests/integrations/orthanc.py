"""A real Orthanc with its DICOMweb plugin, and a relay that lets a test step into a transfer."""

import io
import json
import select
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pydicom
import requests

from tests.integrations.servers import wait_for

PROGRAM = Path("/usr/sbin/Orthanc")
PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
LOGIN = ("research", "pässword-of-the-pacs")


class Orthanc:
    """It answers only this machine. `settings` are its own."""

    def __init__(self, folder, **settings):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.folder, self.root = folder, f"http://127.0.0.1:{self.port}"
        self.url = f"{self.root}/dicom-web"
        self.session = requests.Session()
        self.session.trust_env, self.session.auth = False, tuple(word.encode() for word in LOGIN)
        settings |= {
            "HttpPort": self.port,
            "HttpThreadsCount": 8,
            "HttpCompressionEnabled": False,
            "RemoteAccessAllowed": False,
            "DicomServerEnabled": False,
            "AuthenticationEnabled": True,
            "RegisteredUsers": dict([LOGIN]),
            "Plugins": [str(PLUGIN)],
            "StorageDirectory": str(folder / "storage"),
            "IndexDirectory": str(folder / "storage"),
        }
        (folder / "orthanc.json").write_text(json.dumps(settings))

    def start(self):
        with (self.folder / "orthanc.log").open("a") as log:
            self.process = subprocess.Popen([PROGRAM, self.folder / "orthanc.json"], stdout=log, stderr=log)
        wait_for(lambda: self.process.poll() is not None or self._answers())
        assert self.process.poll() is None, (self.folder / "orthanc.log").read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def _answers(self):
        with suppress(requests.RequestException):
            return self.ask("GET", "/system")

    def ask(self, method, path, **options):
        response = self.session.request(method, self.root + path, timeout=120, **options)
        response.raise_for_status()
        return response

    def add(self, *datasets):
        for dataset in datasets:
            dataset.save_as(content := io.BytesIO(), enforce_file_format=True)
            self.ask("POST", "/instances", data=content.getvalue())

    def files(self):
        """Every instance's bytes, by its UID."""
        return {
            instance["MainDicomTags"]["SOPInstanceUID"]: self.ask("GET", f"/instances/{instance['ID']}/file").content
            for instance in self.ask("GET", "/instances?expand").json()
        }

    def results(self):
        datasets = (pydicom.dcmread(io.BytesIO(content)) for content in self.files().values())
        return [dataset for dataset in datasets if dataset.get("Manufacturer") == "polyp-monai"]

    def empty(self):
        for patient in self.ask("GET", "/patients").json():
            self.ask("DELETE", f"/patients/{patient}")


@contextmanager
def relay(orthanc, meddle=lambda request, piece, answering: piece, certificate=None):
    """Yields a URL that leads to `orthanc`, and the list of the first lines of the requests that have passed.

    Each piece of a request or an answer goes through `meddle`, which returns what to pass on, or None to hang up.
    With a `certificate`, the relay ends TLS as a hospital's reverse proxy does.
    """
    requests_seen = []

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection(("127.0.0.1", orthanc.port)) as pacs:
                while True:
                    sender = select.select([self.request, pacs], [], [])[0][0]
                    piece = sender.recv(16_384)
                    if sender is not pacs and piece.startswith((b"GET /", b"POST /", b"PUT /", b"DELETE /")):
                        requests_seen.append(piece.partition(b"\r\n")[0].decode())
                    if not piece or (piece := meddle(requests_seen[-1], piece, sender is pacs)) is None:
                        return
                    (self.request if sender is pacs else pacs).sendall(piece)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield (
                f"{'https' if certificate else 'http'}://127.0.0.1:{server.server_address[1]}/dicom-web",
                requests_seen,
            )
        finally:
            server.shutdown()
