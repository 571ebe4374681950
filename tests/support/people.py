"""Callers of the API, in this process and on a real server."""

from uuid import uuid4

from rest_framework.test import APIClient

from runyard import Client

PASSWORD = "correct horse é"
FAST_HASHING = ["django.contrib.auth.hashers.MD5PasswordHasher"]


def signed_in(user=None, **defaults):
    client = APIClient(**defaults)
    client.default_format = "json"
    if user:
        client.force_login(user)
    return client


def secret_of(link):
    return link.split("/")[-2]


def unique(stem):
    """The shared server keeps what earlier tests made."""
    return f"{stem}-{uuid4().hex[:8]}"


def newcomer(server, team, role="member"):
    link = server.client.invite(team=team, role=role)["url"]
    return Client.sign_up(link, unique("user"), PASSWORD, save=False)
