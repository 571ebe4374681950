import pytest
from hypothesis import given
from hypothesis import strategies as st

from training.supervisor.curves import printed_forms
from training.supervisor.curves.printed import Printed
from training.supervisor.curves.printed_steps import Count, Sighting
from training.supervisor.curves.progress import Progress


@pytest.fixture
def printed(points, events):
    def printed(*lines, patterns=(), guesses=True):
        reader = Printed(points, Progress(events), events, patterns, guesses)
        for line in lines:
            text, rank = line if isinstance(line, tuple) else (line, None)
            reader.take(f"{text}\n", 1.0, rank)
        return points.by_name()

    return printed


@pytest.mark.parametrize(
    ("line", "step", "values"),
    [
        ("step 10 | loss 2.31", 10, {"loss": 2.31}),
        ("step 20 of 200, loss 2.31", 20, {"loss": 2.31}),
        ("epoch 1 out of 3, step 20, loss 2.31", 20, {"loss": 2.31}),
        ("loss=2.31", 0, {"loss": 2.31}),
        ('{"step": 7, "loss": 0.5, "eval": {"f1": 0.25}, "note": "x"}', 7, {"loss": 0.5, "eval/f1": 0.25}),
        (
            "iter 1,200: loss 3.1e-2, time 120.5ms, mfu 31.2%",
            1200,
            {"loss": 0.031, "time": 120.5, "mfu": 31.2},
        ),
        ("step 500: train loss 1.9, val loss 2.0", 500, {"train_loss": 1.9, "val_loss": 2.0}),
        ("2026-01-02 10:11:12,345 INFO Step [3/100], Loss: 0.25", 3, {"loss": 0.25}),
        ("Epoch 4/10 - loss: 0.5 - val_accuracy: 0.75", 4, {"loss": 0.5, "val_accuracy": 0.75}),
        ("\x1b[32mstep=5\x1b[0m loss=tensor(0.125, grad_fn=<Mean>)", 5, {"loss": 0.125}),
        ("Test set: Average loss: 0.04", 0, {"test/loss": 0.04}),
        ("val Loss: 0.3 Acc: 0.9", 0, {"val_loss": 0.3, "val_acc": 0.9}),
        ("Test set: Accuracy: 98/100 (98%)", 0, {"test/accuracy": 0.98}),
        (
            "iteration  10/  500 | lm loss: 9.0E+00 | loss scale: 1.0 | time per iteration (ms): 12.5 |",
            10,
            {"lm_loss": 9, "loss_scale": 1, "time_per_iteration": 12.5},
        ),
        ("step 9 loss -inf", 9, {"loss": float("-inf")}),
        (" 40%|████      | 40/100 [00:04<00:06, 9.9it/s, loss=0.7]", 40, {"loss": 0.7}),
    ],
)
def test_common_forms_become_series(printed, line, step, values):
    assert printed(line) == {name: [(step, value)] for name, value in values.items()}


@pytest.mark.parametrize(
    "line",
    [
        "Downloading 3 files to /data",
        "Namespace(lr=0.1, loss=2, steps=5)",
        '  File "loss.py", line 12, in step',
        "Step 3/7 : RUN pip install torch==2.1.0",
        "reached step 20 of 200",
        "batch_size=32 workers=4",
        "Saving the checkpoint of step 100 to /results/100",
    ],
)
def test_ordinary_output_does_not(printed, line):
    assert printed(line) == {}


@pytest.mark.parametrize("ranks", [(0, 1), (None, None)], ids=["own pipes", "one pipe"])
def test_a_line_that_every_rank_prints_counts_once(printed, ranks):
    lines = [(f"step {step} loss {step}.5", rank) for step in range(3) for rank in ranks]
    assert printed(*lines) == {"loss": [(0, 0.5), (1, 1.5), (2, 2.5)]}


def test_steps_that_begin_again_each_epoch_are_counted_on(printed):
    lines = [f"Epoch {epoch} step {step}/20 loss {epoch}" for epoch in (1, 2) for step in (10, 20)]
    assert printed(*lines) == {"loss": [(10, 1), (20, 1), (30, 2), (40, 2)]}


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["EPOCH 1:", "batch 10 loss: 4", "batch 20 loss: 3", "EPOCH 2:", "batch 10 loss: 2"], [10, 20, 30]),
        (["step 1 loss 4", "step 2 loss 3", "step 3 loss 2", "step 1 loss 1"], [1, 2, 3, 4]),
        (
            ["step 1 loss 4", "step 2 loss 3", "step 3 loss 2", "step 4 loss 2", "step 2 loss 1"],
            [1, 2, 3, 4, 2],
        ),
        (
            [f"Train Epoch: {e} [{n}/600 (1%)]\tLoss: 1.{n}" for e in (1, 2) for n in (0, 64)],
            [0, 64, 600, 664],
        ),
        (["step 100 | loss 2", "Evaluating: step 1/5 loss 3", "step 101 | loss 1"], [100, 101]),
        (["step 100/900 loss 2", "step 1/5 loss 3", "step 101/900 loss 1"], [100, 101]),
        (["Epoch 1/2", "- loss: 2", "Epoch 2/2", "- loss: 1"], [1, 2]),
        (["loss=2", "loss=2", "loss=1", "loss=1"], [0, 1]),
    ],
    ids=["heading", "from the top", "resume", "samples", "evaluation", "inner loop", "epochs", "echo"],
)
def test_each_line_gets_the_step_that_was_meant(printed, lines, expected):
    assert [step for step, _ in printed(*lines)["loss"]] == expected


def test_wide_padding_is_no_work(printed):
    assert printed(f"Epoch{' ' * 3900}x", f"step{' ' * 1900}3 loss{' ' * 1900}2") == {"loss": [(3, 2)]}


def test_a_pattern_works_with_the_guesses_off(printed):
    found = printed("@12 -> 0.5", "loss=1", patterns=[r"@(?P<step>\d+) -> (?P<cost>\S+)"], guesses=False)
    assert found == {"cost": [(12, 0.5)]}


def test_a_pattern_that_never_ends_is_dropped_with_one_notice(printed, events):
    assert printed("a" * 60, "a" * 60, "loss=1", patterns=[r"(?P<x>a+)+b"]) == {"loss": [(0, 1)]}
    assert len(events.of("notice")) == 1


@given(
    st.lists(
        st.sampled_from(
            ["step", "loss", "epoch", " ", "=", "1", "9" * 30, ",", ".", "e", "/", "{", "}", '"', ":"]
        )
    )
)
def test_any_line_gives_numbers_and_a_step_that_can_be_stored(words):
    line = printed_forms.read("".join(words))
    assert line.step is None or abs(line.step) < 2**63
    assert all(type(value) is float for value in line.values.values())


def test_letters_that_only_fold_to_those_of_a_number_are_none(printed):
    assert printed("step 1 loss=ınf acc=0.5", '{"loss": "İnfinity", "f1": "infınity"}') == {"acc": [(1, 0.5)]}


def test_steps_that_keep_falling_stay_within_64_bits():
    count = Count()
    steps = [count.step_of(Sighting(-(10**17) - n % 2, None, None, n, 2 * n, False)) for n in range(600)]
    assert min(steps) == -(2**63)


def test_a_total_beyond_64_bits_is_no_progress(events):
    progress = Progress(events)
    progress.note("printed", 3, 2**63)
    assert not progress.flush(at_once=True) and not events.of("progress")
