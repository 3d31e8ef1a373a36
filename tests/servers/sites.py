"""A web site on loopback. It is not on 127.0.0.1, which a sandbox takes for its own."""

import ssl
import subprocess
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.servers.serving import start

ADDRESS = "127.0.0.2"


class Site(ThreadingHTTPServer):
    """`pages` maps a path to its media type and body, or to a function of the request that gives those and a status."""

    daemon_threads = True

    def __init__(self, pages=None, *, address=ADDRESS, certificate_in=None):
        super().__init__((address, 0), _Handler)
        self.pages, self.asked = pages or {}, []
        self.host = f"{address}:{self.server_address[1]}"
        self.url = f"http://{self.host}"
        if certificate_in:
            self.certificate, key = certificate_in / "site.pem", certificate_in / "site.key"
            self.url = f"https://localhost:{self.server_address[1]}"
            names = ["-subj", "/CN=site", "-addext", "subjectAltName=DNS:localhost"]
            kind = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
            files = ["-out", self.certificate, "-keyout", key]
            subprocess.run(["openssl", "req", "-x509", *kind, *names, *files], check=True, capture_output=True)
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self.certificate, key)
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    def __enter__(self):
        self._stop = start(self)
        return self

    def __exit__(self, *_):
        self._stop()

    def handle_error(self, *_):
        """Clients hang up as they like."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.asked.append(self)
        page = self.server.pages.get(self.path.partition("?")[0], ("text/plain", "No such page.", 404))
        media_type, body, status = (*(page(self) if callable(page) else page), 200)[:3]
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        self.send_header("Content-Type", media_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass
