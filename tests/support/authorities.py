"""A private certificate authority, and HTTPS servers on loopback that use its certificates."""

import ssl
import subprocess
import threading
from http.server import ThreadingHTTPServer

from tests.support.servers import QUIET, program


class Authority:
    def __init__(self, folder):
        self.folder, self.certificate = folder, folder / "authority.pem"
        self._issue("authority", "-addext", "keyUsage=critical,keyCertSign")
        self._issue(
            *("server", "-CA", "authority.pem", "-CAkey", "authority.key"),
            *("-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"),
        )
        self.server_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.server_context.load_cert_chain(folder / "server.pem", folder / "server.key")

    def _issue(self, name, *options):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
        command = [program("openssl"), "req", "-x509", *key, "-subj", f"/CN={name}", "-out", f"{name}.pem"]
        subprocess.run([*command, *options], cwd=self.folder, check=True, **QUIET)

    @property
    def as_system_store(self):
        """Return environment variables under which only OpenSSL's system store trusts this authority."""
        bundles = dict.fromkeys(("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"), "")
        return bundles | {"SSL_CERT_FILE": str(self.certificate)}


class HttpsServer(ThreadingHTTPServer):
    """Serves until it is closed. Its `authority` can be replaced between requests."""

    def __init__(self, handler, authority):
        super().__init__(("127.0.0.1", 0), handler)
        self.authority, self.url = authority, f"https://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def get_request(self):
        connection, address = super().get_request()
        return self.authority.server_context.wrap_socket(connection, server_side=True), address

    def close(self):
        self.shutdown()
        self.server_close()
