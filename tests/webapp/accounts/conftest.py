import pytest

from tests.support.people import FAST_HASHING


@pytest.fixture(autouse=True)
def fast_hashing(settings):
    settings.PASSWORD_HASHERS = FAST_HASHING
