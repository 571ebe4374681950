from jobs.scheduler import queue
from webapp.views import dashboard


def test_a_job_that_starts_while_the_page_is_made_is_shown_once(site, client, monkeypatch):
    def start_after_reading(queued, read=dashboard._next_in_line):
        found = read(queued)
        queue.schedule()
        return found

    job = site.submit()
    monkeypatch.setattr(dashboard, "_next_in_line", start_after_reading)
    client.force_login(site.owner)
    context = client.get("/").context
    assert (context["queued"], list(context["running"])) == ([], [job])
