from dataclasses import replace
from itertools import permutations

import pytest

from jobs.compute.accelerators import Candidate, choose, is_of_type
from jobs.compute.gpu_names import gpu_kind

# As their drivers report them, with MiB of memory.
CARDS = {
    "NVIDIA A100-SXM4-80GB": 81920,
    "NVIDIA A100-PCIE-40GB": 40960,
    "NVIDIA A10": 23028,
    "NVIDIA A10G": 23028,
    "NVIDIA L4": 23034,
    "NVIDIA L40": 46068,
    "NVIDIA L40S": 46068,
    "NVIDIA H100 80GB HBM3": 81559,
    "NVIDIA H100 NVL": 95830,
    "Tesla T4": 15360,
    "NVIDIA RTX A6000": 49140,
    "NVIDIA RTX A1000": 8188,
    "NVIDIA GeForce RTX 3090": 24576,
    "NVIDIA GeForce RTX 3090 Ti": 24564,
}
KINDS = [gpu_kind(name, mebibytes << 20) for name, mebibytes in CARDS.items()]


@pytest.mark.parametrize(
    ("spellings", "kinds"),
    [
        (["A100", "a100", "NVIDIA A100", "nvidia-tesla-a100", "A100 SXM"], ["a100.80g", "a100.40g"]),
        (["A100-80GB", "a100.80g", "A100 80 GB", "A100_80G", "NVIDIA A100-SXM4-80GB"], ["a100.80g"]),
        (["A100-40GB", "a100 40GiB"], ["a100.40g"]),
        (["A10", "A10 24GB"], ["a10.22g"]),
        (["A10G"], ["a10g.22g"]),
        (["L4", "L4-24GB", "l4.22g"], ["l4.22g"]),
        (["L40"], ["l40.45g"]),
        (["T4", "Tesla T4 16GB"], ["t4.15g"]),
        (["H100"], ["h100.80g", "h100nvl.94g"]),
        (["H100 NVL", "H100-94GB"], ["h100nvl.94g"]),
        (["A6000", "RTX A6000"], ["rtxa6000.48g"]),
        (["3090", "RTX3090", "GeForce RTX 3090"], ["rtx3090.24g"]),
        (["A", "100", "A100-20GB", "A100-160GB", "A100-0GB", "80GB", "NVIDIA", "GPU", "a100.80g.1"], []),
    ],
)
def test_a_type_is_read_as_people_write_it(spellings, kinds):
    for spelling in spellings:
        assert [kind for kind in KINDS if is_of_type(kind, spelling)] == kinds, spelling


def test_each_card_answers_to_its_drivers_name_and_to_its_kind():
    assert all(
        is_of_type(kind, name) and is_of_type(kind, kind) for name, kind in zip(CARDS, KINDS, strict=True)
    )


BEST = Candidate("here", "best", gpus=2, hourly_price=2, gpu_memory_bytes=40, cpus=4, jobs_queued=1)


@pytest.mark.parametrize(
    ("worse", "why"),
    [
        ({"obstacle": "It has no runtime.", "hourly_price": 0}, "It has no runtime."),
        ({"free": False, "hourly_price": 0}, "It was not free."),
        ({"hourly_price": None, "gpus": 1}, "It has no price."),
        ({"hourly_price": 2.0001, "gpus": 1}, "It costs more."),
        ({"gpus": 4, "gpu_memory_bytes": 1}, "It has more GPUs."),
        ({"gpu_memory_bytes": 80, "cpus": 1, "jobs_queued": 0}, "Its GPUs are larger."),
        ({"cpus": 8}, "It has more CPUs."),
    ],
)
def test_each_rule_outweighs_the_next(worse, why):
    other = replace(BEST, instance="other", **worse)
    for candidates in permutations([BEST, other]):
        choice = choose(candidates)
        assert (choice.chosen, choice.passed_over) == (BEST, [(other, why)])


def test_a_price_of_nothing_is_the_lowest():
    own = replace(BEST, instance="own", hourly_price=0)
    assert choose([BEST, own]).chosen == own


def test_of_equals_the_first_wins():
    twin = replace(BEST, cluster="there")
    assert choose([twin, BEST]).passed_over == [(BEST, "It is as good, and listed later.")]


def test_with_none_free_price_comes_before_the_length_of_the_queue():
    short, long, dear = (
        replace(BEST, free=False, jobs_queued=queued, hourly_price=price)
        for queued, price in [(3, 2), (9, 2), (0, 3)]
    )
    choice = choose([dear, long, short])
    assert choice.reason == "No instance that fits was free, so the job queued for the cheapest."
    assert choice.passed_over == [(long, "Its queue was longer."), (dear, "It costs more.")]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ([{}, {"gpus": 4}], "The cheapest free instance that fits."),
        (
            [{"hourly_price": None}] * 2,
            "The smallest free instance that fits; no prices are set for those.",
        ),
        ([{}, {"free": False}], "The only free instance that fits."),
        ([{}, {"obstacle": "No."}], "The only instance that fits."),
        ([{"free": False}], "The only instance that fits. It was not free, so the job queued."),
    ],
)
def test_the_reason_claims_no_more_than_is_so(changes, reason):
    assert choose([replace(BEST, **each) for each in changes]).reason == reason
