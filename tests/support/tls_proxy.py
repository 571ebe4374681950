"""Real nginx, with the configuration in `deploy/`."""

import socket
import subprocess
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support import needs
from tests.support.waiting import wait_for

SITE = Path(__file__).parents[2] / "deploy/nginx.conf"


@contextmanager
def tls_proxy(folder, port, server_port):
    nginx = needs.program("nginx", "/usr/sbin/nginx")
    _write_certificate(folder)
    site = SITE.read_text()
    site = site.replace("listen 443", f"listen 127.0.0.1:{port}").replace(":8000", f":{server_port}")
    site = site.replace("/etc/runyard", str(folder))
    temp = "".join(
        f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    own = "daemon off; master_process off; pid nginx.pid; events {}"
    (folder / "nginx.conf").write_text(f"{own} http {{ access_log off; {temp} {site} }}")

    def listens():
        assert process.poll() is None
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            wait_for(listens)
            yield
        finally:
            process.terminate()


def _write_certificate(folder):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=runyard.example.com")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(days=1))
    pem = serialization.Encoding.PEM
    (folder / "certificate.pem").write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
