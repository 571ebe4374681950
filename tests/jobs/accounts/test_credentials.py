from datetime import timedelta

import pytest
from django.core.exceptions import PermissionDenied
from django.utils import timezone

from jobs.accounts import actions
from jobs.accounts.models import ApiToken, SignInLink
from runyard import SpecError


def test_a_token_is_stored_only_as_a_hash(site):
    token = actions.create_token(site.owner, "laptop")
    assert actions.user_for_token(token) == site.owner
    assert token[3:] not in str(list(ApiToken.objects.values()))
    assert actions.user_for_token(ApiToken.objects.get().digest) is None


def test_an_expired_token_is_refused(site):
    token = actions.create_token(site.owner, "laptop")
    ApiToken.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    assert actions.user_for_token(token) is None


def test_an_inactive_user_has_no_way_in(site):
    token, link = actions.create_token(site.owner, "laptop"), actions.create_sign_in_link(site.owner)
    site.owner.is_active = False
    site.owner.save()
    assert (actions.user_for_token(token), actions.redeem_sign_in_link(link)) == (None, None)


def test_a_link_works_once(site):
    link = actions.create_sign_in_link(site.owner)
    assert [actions.redeem_sign_in_link(link) for _ in range(2)] == [site.owner, None]


def test_an_expired_link_is_refused(site):
    link = actions.create_sign_in_link(site.owner)
    SignInLink.objects.update(expires_at=timezone.now())
    assert actions.redeem_sign_in_link(link) is None


def test_work_goes_to_the_users_own_team(site):
    assert actions.team_to_work_in(site.outsider, None).name == "other"
    with pytest.raises(SpecError, match='no team "default"'):
        actions.team_to_work_in(site.outsider, "default")
    with pytest.raises(PermissionDenied):
        actions.team_to_work_in(site.viewer, None)
