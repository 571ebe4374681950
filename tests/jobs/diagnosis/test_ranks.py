"""Which rank is slow, and which is the odd one."""

import random
from collections import Counter

from jobs.diagnosis import shares, stacks


def looks(*waiting, seed=0, count=120):
    chance = random.Random(seed)
    return {
        rank: Counter("waiting" if chance.random() < share else "working" for _ in range(count))
        for rank, share in enumerate(waiting)
    }


def test_the_rank_that_seldom_waits_is_slow():
    assert shares.slow_rank(looks(0.7, 0.7, 0.05, 0.7))[0] == 2


def test_chance_makes_no_rank_slow():
    assert not any(shares.slow_rank(looks(*[0.4] * 8, seed=seed)) for seed in range(200))


def test_nor_do_a_few_looks_or_evaluating_for_all():
    assert not shares.slow_rank(looks(1, 0, count=20))
    assert not shares.slow_rank({0: {"aside": 90, "working": 10}, 1: {"waiting": 90, "working": 10}})


def at(rank, function, activity="working"):
    frames = [(function, "/code/train.py", 7)]
    return stacks.Process(rank=rank, frames=frames, activity=activity, moves=False, busy=False)


def test_those_that_the_others_wait_for_are_odd_even_if_they_are_more():
    found = stacks.picture({0: [at(0, "barrier", "waiting"), at(1, "read")], 1: [at(2, "read")]})
    assert found.odd_ranks == [1, 2]
    assert found.summary == "Ranks 1-2 are in read, at train.py:7. Rank 0 waits in barrier, at train.py:7."


def test_of_ranks_that_all_wait_the_minority_is_odd():
    ranks = [at(rank, "broadcast" if rank == 2 else "all_reduce", "waiting") for rank in range(4)]
    assert [(each.name, each.odd) for each in stacks.picture({0: ranks}).groups] == [
        ("Rank 2", True),
        ("Ranks 0-1, 3", False),
    ]


def test_of_two_equal_halves_neither_is_odd():
    assert stacks.picture({0: [at(0, "read"), at(1, "write")]}).odd_ranks == []
