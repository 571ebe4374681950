"""A real OpenID Connect provider on loopback: Glewlwyd, from Debian's package."""

import socket
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import httpx
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support import needs
from tests.support.waiting import wait_for

SCHEMA = Path("/usr/share/dbconfig-common/data/glewlwyd/install/sqlite3")
CLIENT_ID, CLIENT_SECRET, PASSWORD = "runyard", "client-secret", "password"
CONFIG = """
port={port}
bind_address="127.0.0.1"
external_url="{url}"
login_url="login.html"
api_prefix="api"
log_mode="console"
log_level="DEBUG"
cookie_secure=0
session_key="PROVIDER_SESSION"
admin_scope="g_admin"
profile_scope="g_profile"
user_module_path="/usr/lib/glewlwyd/user"
client_module_path="/usr/lib/glewlwyd/client"
user_auth_scheme_module_path="/usr/lib/glewlwyd/scheme"
plugin_module_path="/usr/lib/glewlwyd/plugin"
hash_algorithm="SHA512"
database={{ type="sqlite3"; path="{database}"; }};
"""


class Provider:
    def __init__(self, folder):
        self.program, self.folder = needs.program("glewlwyd"), folder
        with socket.create_server(("127.0.0.1", 0)) as spare:
            self.port = spare.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.issuer = f"{self.url}/api/oidc"
        self.settings = {
            "RUNYARD_OIDC_ISSUER": self.issuer,
            "RUNYARD_OIDC_CLIENT_ID": CLIENT_ID,
            "RUNYARD_OIDC_CLIENT_SECRET": CLIENT_SECRET,
            "RUNYARD_OIDC_NAME": "Glewlwyd",
            "RUNYARD_OIDC_SCOPES": "openid",
        }

    def __enter__(self):
        database, config, log = (
            self.folder / name for name in ("provider.db", "provider.conf", "provider.log")
        )
        with closing(sqlite3.connect(database)) as connection:
            connection.executescript("PRAGMA synchronous=OFF;" + SCHEMA.read_text())
        config.write_text(CONFIG.format(port=self.port, url=self.url, database=database))
        with log.open("w") as output:
            self.process = subprocess.Popen([self.program, "-c", config], stdout=output, stderr=output)
        try:
            wait_for(lambda: self.process.poll() is not None or self._answers())
            assert self.process.poll() is None, log.read_text()
            self._administer("mod/plugin/", self._plugin())
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self.process.kill()
        self.process.wait()

    def register(self, server):
        client = {
            "client_id": CLIENT_ID,
            "password": CLIENT_SECRET,
            "confidential": True,
            "redirect_uri": [f"{server.url}/sso/callback/"],
            "authorization_type": ["code"],
            "token_endpoint_auth_method": ["client_secret_basic", "client_secret_post"],
            "scope": [],
        }
        self._administer("client/", client)

    def add_user(self, username, email=""):
        user = {"username": username, "email": email, "password": PASSWORD, "scope": ["openid", "g_profile"]}
        self._administer("user/", user)

    def authorize(self, url, username):
        """Does what the provider's pages do, and returns where they would send the browser."""
        with closing(self._session(username)) as session:
            session.put(f"auth/grant/{CLIENT_ID}/", json={"scope": "openid"}).raise_for_status()
            return session.get(f"{url}&g_continue").headers["Location"]

    def _answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def _session(self, username):
        session = httpx.Client(base_url=f"{self.url}/api/", trust_env=False, timeout=60)
        session.post("auth/", json={"username": username, "password": PASSWORD}).raise_for_status()
        return session

    def _administer(self, route, body):
        with closing(self._session("admin")) as session:
            response = session.post(route, json=body)
        assert response.is_success, response.text

    def _plugin(self):
        key, pem = rsa.generate_private_key(65537, 2048), serialization.Encoding.PEM
        private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        public = key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
        username = {"name": "preferred_username", "user-property": "username", "mandatory": True}
        parameters = {
            "iss": self.issuer,
            "jwt-type": "rsa",
            "jwt-key-size": "256",
            "key": private.decode(),
            "cert": public.decode(),
            "jwks-show": True,
            "access-token-duration": 3600,
            "refresh-token-duration": 3600,
            "code-duration": 600,
            "auth-type-code-enabled": True,
            "auth-type-refresh-enabled": True,
            "pkce-allowed": True,
            "pkce-required": True,
            "subject-type": "public",
            "allowed-scope": ["openid"],
            "email-claim": "mandatory",
            "claims": [username | {"type": "string", "on-demand": False, "scope": []}],
        }
        return {"module": "oidc", "name": "oidc", "display_name": "OIDC", "parameters": parameters}
