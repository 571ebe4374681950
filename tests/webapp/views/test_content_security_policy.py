from django.urls import reverse


def directives(response):
    return dict(part.split(" ", 1) for part in response["Content-Security-Policy"].split("; "))


def test_pages_the_api_the_admin_and_errors_allow_only_our_own_scripts(client, site):
    answers = [client.get("/"), client.get("/sign-in/")]
    client.force_login(site.admin)
    answers += [client.get(path) for path in ("/", "/api/v1/jobs/", "/admin/", "/no-such-page/")]
    answers.append(client.get("/", headers={"Host": "elsewhere.example"}))
    assert [answer.status_code for answer in answers] == [302, 200, 200, 200, 200, 404, 400]
    for policy in map(directives, answers):
        assert policy["default-src"] == policy["script-src"] == "'self'"
        assert policy["object-src"] == policy["base-uri"] == policy["frame-ancestors"] == "'none'"


def test_a_download_stays_in_its_sandbox(client, site):
    version = site.push("pages", {"a.html": b"<script>alert(1)</script>"})
    client.force_login(site.owner)
    answer = client.get(reverse("api:dataset-file", args=[version.dataset_id, version.number, "a.html"]))
    assert (answer.status_code, answer["Content-Security-Policy"]) == (200, "sandbox")
