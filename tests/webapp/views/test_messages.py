import pytest
from django.template import Context, Template


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("Run `a b` or `c`.", "Run <code>a b</code> or <code>c</code>."),
        ("<b>`<i>&`", "&lt;b&gt;<code>&lt;i&gt;&amp;</code>"),
        ('Left out "`date`". Use `a`.', "Left out &quot;`date`&quot;. Use <code>a</code>."),
        ('Write `a: "b"`.', "Write <code>a: &quot;b&quot;</code>."),
        ("```yaml``` and a lone `", "```yaml``` and a lone `"),
    ],
)
def test_commands_become_code_and_users_text_stays_as_written(message, shown):
    assert Template("{{ message|with_code }}").render(Context({"message": message})) == shown


def test_the_job_form_shows_its_advice_as_code(client, site):
    client.force_login(site.owner)
    typed = {"name": "a", "run": "command", "command": "ls", "datasets.name": "nope", "datasets.mount": ""}
    page = client.post("/jobs/new/", typed).content.decode()
    assert "<code>runyard dataset push nope PATH</code>" in page
    assert "`" not in page
