from types import SimpleNamespace

from webapp.api import throttling


def test_a_user_past_the_rate_is_told_how_long_to_wait_and_others_go_on(site, client, settings, monkeypatch):
    def ask(user):
        client.force_login(user)
        return client.get("/api/v1/me/")

    now = [1000.0]
    monkeypatch.setattr(throttling, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(throttling, "_refilled_at", {})
    settings.RUNYARD_REQUESTS_PER_MINUTE = 3
    assert [ask(site.owner).status_code for _ in range(4)] == [200, 200, 200, 429]
    refusal = ask(site.owner)
    assert refusal["Retry-After"] == "20" and "3 requests a minute" in refusal.json()["detail"]
    assert ask(site.teammate).status_code == 200
    now[0] += 20
    assert [ask(site.owner).status_code for _ in range(2)] == [200, 429]
    settings.RUNYARD_REQUESTS_PER_MINUTE = 0
    assert ask(site.owner).status_code == 200
