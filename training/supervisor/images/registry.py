"""Ask a registry for an image's digest and configuration, where no runtime tells them."""

import hashlib
import json
import os
import re
from collections.abc import Collection, Mapping
from http.client import HTTPException
from ssl import SSLError
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from training.supervisor.images import login
from training.supervisor.images.names import HUB, Name
from training.supervisor.launch import SetupError

_PATIENCE_SECONDS = 20
_MAX_BYTES = 8 << 20
_KINDS = (
    *("oci.image.index.v1", "oci.image.manifest.v1"),
    *("docker.distribution.manifest.list.v2", "docker.distribution.manifest.v2"),
)
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


class RegistryDown(SetupError):
    pass


class Registry:
    def __init__(self, name: Name, secrets: Mapping[str, str], insecure: Collection[str]) -> None:
        self._name, self._authorization = name, ""
        self._may_be_plain = name.on_loopback or name.registry in insecure
        self.is_plain = False
        password = secrets.get(login.PASSWORD)
        self._login = f"Basic {login.encoded(secrets[login.USERNAME], password)}" if password else ""

    def look_up(self) -> dict[str, Any]:
        """The image's `pins`, and the `settings` of its configuration."""
        name = self._name
        try:
            text = self._get(f"manifests/{name.digest or name.tag}")
            manifest = json.loads(text)
            if "manifests" in manifest:
                manifest = json.loads(self._get(f"manifests/{self._for_this_machine(manifest)}"))
            image_id = manifest["config"]["digest"]
            settings = json.loads(self._get(f"blobs/{image_id}")).get("config") or {}
        except HTTPError as error:
            raise self._refusal(error.code) from None
        except (OSError, HTTPException) as error:
            cause = getattr(error, "reason", error)
            raise RegistryDown(
                f"The registry {name.registry} cannot be reached for {name}: {cause}."
            ) from None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise SetupError(f"What the registry has as {name} is not an image.") from None
        digest = name.digest or f"sha256:{hashlib.sha256(text).hexdigest()}"
        return {"pins": {"digest": digest, "id": image_id}, "settings": settings}

    def _for_this_machine(self, index: dict[str, Any]) -> str:
        wanted = _ARCHITECTURES.get(os.uname().machine, os.uname().machine)
        for each in index["manifests"]:
            platform = each.get("platform", {})
            if (platform.get("os"), platform.get("architecture")) == ("linux", wanted):
                return each["digest"]
        raise SetupError(f"{self._name} is not built for linux/{wanted}.")

    def _get(self, path: str) -> bytes:
        host = f"registry-1.{HUB}" if self._name.registry == HUB else self._name.registry
        try:
            scheme = "http" if self.is_plain else "https"
            return _fetch(f"{scheme}://{host}/v2/{self._name.path}/{path}", self._authorization)
        except HTTPError as error:
            if error.code != 401 or self._authorization or not self._sign_in(error):
                raise
        except OSError as error:
            if self.is_plain or not (
                self._may_be_plain and isinstance(getattr(error, "reason", 0), SSLError)
            ):
                raise
            self.is_plain = True
        return self._get(path)

    def _sign_in(self, refusal: HTTPError) -> str:
        scheme, _, rest = refusal.headers.get("WWW-Authenticate", "").partition(" ")
        self._authorization = self._login
        if scheme.lower() == "bearer":
            asked = dict(re.findall(r'(\w+)="([^"]*)"', rest))
            if not asked["realm"].startswith(("https://", "http://") if self.is_plain else "https://"):
                raise ValueError(asked["realm"])
            query = urlencode(
                {"service": asked.get("service", ""), "scope": f"repository:{self._name.path}:pull"}
            )
            separator = "&" if "?" in asked["realm"] else "?"
            answer = json.loads(_fetch(asked["realm"] + separator + query, self._login))
            self._authorization = f"Bearer {answer.get('token') or answer['access_token']}"
        return self._authorization

    def _refusal(self, status: int) -> SetupError:
        if status in (401, 403):
            return SetupError(login.refusal(self._name, bool(self._login)))
        if status == 404:
            return SetupError(f"The registry has no image {self._name}. Check its name and tag.")
        return RegistryDown(f"The registry {self._name.registry} answered {status} for {self._name}.")


def _fetch(url: str, authorization: str) -> bytes:
    request = Request(url, headers={"Accept": ", ".join(f"application/vnd.{kind}+json" for kind in _KINDS)})
    if authorization:  # a blob's redirect leads to another host
        request.add_unredirected_header("Authorization", authorization)
    with urlopen(request, timeout=_PATIENCE_SECONDS) as response:
        return response.read(_MAX_BYTES)
