"""Read SSH keys as people paste them. No message repeats what was given."""

import base64
import hashlib
import re

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization

from runyard.errors import SpecError

_PUBLIC_KEY = re.compile(r"(?:^|\s)((?:ssh|ecdsa)-[a-z0-9-]+)[ \t]+(AAAA[A-Za-z0-9+/]+=*)")
_MAX_HOST_KEYS = 20


def private_key(text: str) -> str:
    """In OpenSSH's format, which ssh refuses with other line ends or without the last one."""
    lines = [line.strip() for line in text.lstrip("\ufeff").strip().splitlines()]
    data = "\n".join([*lines, ""]).encode(errors="replace")
    try:
        if b"OPENSSH PRIVATE KEY" in data:
            key = serialization.load_ssh_private_key(data, None)
        else:
            key = serialization.load_pem_private_key(data, None)  # type: ignore[assignment]
        encoding, form = serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH
        return key.private_bytes(encoding, form, serialization.NoEncryption()).decode()
    except (TypeError, ValueError, UnsupportedAlgorithm) as error:
        if re.search("(?i)password|encrypted", str(error)):
            message = "This key has a passphrase. Make one without: ssh-keygen -t ed25519 -N ''."
        elif _PUBLIC_KEY.search(text):
            message = "This is the public key, which goes to the git host. Give the private one."
        else:
            message = (
                "Give a whole private key in OpenSSH or PEM format, from its BEGIN line to its END line."
            )
        raise SpecError({"ssh_key": message}) from None


def host_keys(text: str) -> str:
    """One to a line, from a .pub file, known_hosts or the output of ssh-keyscan."""
    lines = [line for line in map(str.strip, text.lstrip("\ufeff").splitlines()) if line[:1] not in ("", "#")]
    keys = [" ".join(found.groups()) for line in lines if (found := _PUBLIC_KEY.search(line))]
    try:
        for key in keys:
            serialization.load_ssh_public_key(key.encode())
    except (ValueError, UnsupportedAlgorithm):
        keys = []
    if len(keys) != len(lines) or len(keys) > _MAX_HOST_KEYS or any(line[0] == "@" for line in lines):
        raise SpecError({"host_key": "Give the host's public keys, as ssh-keyscan prints them."})
    return "\n".join(dict.fromkeys(keys))


def fingerprint(key: str) -> str:
    digest = hashlib.sha256(base64.b64decode(key.split()[1])).digest()
    return "SHA256:" + base64.b64encode(digest).decode().rstrip("=")
