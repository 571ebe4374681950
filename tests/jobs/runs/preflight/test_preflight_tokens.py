import random
import string

import pytest


def made_up(length, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(length).choices(alphabet, k=length))


@pytest.mark.parametrize(
    ("prefix", "length"),
    [("hf_", 34), ("ghp_", 36), ("glpat-", 20), ("sk-", 48), ("nvapi-", 64), ("AIza", 35), ("ry_", 43)],
)
def test_a_well_known_shape_is_found_anywhere_and_never_repeated(bench, prefix, length):
    token = prefix + made_up(length)
    for field, spec in [
        ("command", {"command": f"for a in 1; do login {token}; done"}),
        ("args.1", {"args": f"--x /data/{token}"}),
        ("env.ANY", {"args": "", "env": {"ANY": token}}),
    ]:
        report = bench.report(**spec)
        assert (report.warnings[0].check, report.warnings[0].field) == ("token", field)
        assert "runyard secret create" in report.warnings[0].message
        assert token[len(prefix) :] not in repr(report)


@pytest.mark.parametrize(
    "command",
    [
        "python train.py --api-key {}",
        "python train.py --wandb_key \\\n  '{}'",
        "python train.py auth.accessToken={}",
        'export DB_PASSWORD="{}"; python train.py',
        "git clone https://me:{}@git.example.com/repo",
        "curl 'https://example.com/a?x=1&token={}'",
        "curl -H 'Authorization: Bearer {}' https://example.com",
        "wandb login {}",
    ],
)
def test_a_value_is_known_by_where_it_stands(bench, command):
    value = made_up(40, "0123456789abcdef")
    warning = bench.warning(command=command.format(value))
    assert warning.check == "token"
    assert value not in warning.message


def test_arguments_and_variables_are_known_by_their_names(bench):
    assert bench.warning(f"--password {made_up(6)}").field == "args.1"
    warning = bench.warning("", env={"AWS_SECRET_ACCESS_KEY": made_up(40)})
    assert "that secret as AWS_SECRET_ACCESS_KEY" in warning.message
