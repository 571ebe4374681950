"""The official client, asked for plain JSON, since building its models costs more than the query."""

import json
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

from jobs.executors.engines.engine import Refused, Unreachable
from jobs.executors.engines.settings import KubernetesSettings

Json = dict[str, Any]
_PATIENCE_SECONDS = 20
_GROUPS = {"jobs": "apis/batch/v1", "networkpolicies": "apis/networking.k8s.io/v1"}


class Denied(Refused):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(f"Kubernetes refused: {message}")
        self.reason = reason


class Api:
    def __init__(self, settings: KubernetesSettings) -> None:
        self._settings = settings

    def path(self, resource: str, name: str = "") -> str:
        group = _GROUPS.get(resource, "api/v1")
        return f"/{group}/namespaces/{self._settings.namespace}/{resource}/{name}".rstrip("/")

    def ask(self, method: str, path: str, body: Json | None = None, **query: str) -> Json:
        """Raises Denied or Unreachable."""
        with self._reaching():
            response = self._client.call_api(*self._request(method, path, body, query), _PATIENCE_SECONDS)
            data = response.read()
            if response.status < 300:
                return json.loads(data)
        message, reason = f"status {response.status}", ""
        with suppress(ValueError, KeyError, TypeError):
            message, reason = json.loads(data)["message"], json.loads(data).get("reason", "")
        if response.status in (401, 408, 429) or response.status >= 500:
            raise Unreachable(f"The API server answered: {message}")
        raise Denied(reason, message)

    def forward(self, pod: str, port: int) -> socket.socket:
        """The client's own port-forward would buffer a fast app's answer without bound."""
        with self._reaching():
            from kubernetes.stream import ws_client

            path = self.path("pods", f"{pod}/portforward")
            _, url, headers, *_ = self._request("GET", path, None, {"ports": str(port)})
            headers["sec-websocket-protocol"] = "v4.channel.k8s.io"
            url = ws_client.get_websocket_url(url)
            tunnel = ws_client.create_websocket(self._client.configuration, url, headers)
        ours, theirs = socket.socketpair()
        for carry in (_inward, _outward):
            threading.Thread(target=carry, args=[theirs, tunnel], daemon=True).start()
        return ours

    def _request(self, method: str, path: str, body: Json | None, query: dict[str, str]) -> Any:
        headers = {"Accept": "application/json", "Content-Type": "application/json"}
        return self._client.param_serialize(
            method, path, None, list(query.items()), headers, body, auth_settings=["BearerToken"]
        )

    @cached_property
    def _client(self) -> Any:
        # It takes half a second and 40 MB, which only a server with such a cluster should spend.
        from kubernetes import client, config

        settings, configuration = self._settings, client.Configuration()
        if settings.kubeconfig and not os.access(settings.kubeconfig, os.R_OK):
            raise OSError("The server cannot read that file.")
        if not settings.kubeconfig and "KUBERNETES_SERVICE_HOST" not in os.environ:
            raise OSError("The server does not run in a pod. Name a kubeconfig.")
        if settings.kubeconfig:
            config.load_kube_config(
                settings.kubeconfig, settings.context, configuration, persist_config=False
            )
        else:
            config.load_incluster_config(configuration)
        configuration.retries = 0
        return client.ApiClient(configuration)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the client passes on whatever its libraries and login plugins raise
            source = self._settings.kubeconfig or "The pod's service account"
            if self.__dict__.pop("_client", None) is None:  # the file is read again next time
                raise Unreachable(f"{source} cannot be used: {_first_line(error)}") from None
            raise Unreachable(f"No answer from the API server: {_first_line(error)}") from None


def _first_line(error: BaseException) -> str:
    while isinstance(cause := error.__cause__ or getattr(error, "reason", None), BaseException):
        error = cause
    return str(error).strip().partition("\n")[0][:500] or type(error).__name__


def _inward(line: socket.socket, tunnel: Any) -> None:
    """Each message begins with its channel. The first of a channel only repeats the port."""
    greeted: set[bytes] = set()
    with line, suppress(Exception):
        try:
            while message := tunnel.recv():
                if message[:1] not in greeted:
                    greeted.add(message[:1])
                elif message[0] == 0:
                    line.sendall(message[1:])
        finally:
            line.shutdown(socket.SHUT_RDWR)
    tunnel.shutdown()


def _outward(line: socket.socket, tunnel: Any) -> None:
    with suppress(Exception):
        while data := line.recv(1 << 16):
            tunnel.send_binary(b"\0" + data)
    with suppress(Exception):
        tunnel.send_close()
