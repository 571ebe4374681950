import pytest

from jobs.telemetry import naming


@pytest.mark.parametrize(
    ("reported", "shown"),
    [
        (
            [("printed", "0", "loss"), ("tensorboard", "/r", "Loss/train"), ("track", "", "train/loss")],
            ["", "", "train/loss"],
        ),
        (
            [("printed", "0", "val_loss"), ("printed", "0", "lr"), ("trainer", "", "eval/loss")],
            ["", "lr", "eval/loss"],
        ),
        ([("printed", "1", "loss"), ("printed", "0", "loss")], ["", "loss"]),
        ([("track", "", "loss"), ("track", "", "train/loss")], ["loss", "train/loss"]),
        (
            [("track", "", "loss"), ("tensorboard", "/r/gen", "loss"), ("tensorboard", "/r/disc", "loss")],
            ["loss", "gen/loss", "disc/loss"],
        ),
        (
            [
                ("printed", "0", "loss"),
                ("printed", "0", "val_loss"),
                ("tensorboard", "/r/train", "epoch_loss"),
                ("tensorboard", "/r/validation", "epoch_loss"),
            ],
            ["", "", "train/epoch_loss", "validation/epoch_loss"],
        ),
        ([("tensorboard", "/r/version_0", "loss")], ["loss"]),
        (
            [("tensorboard", "/r/train", "loss"), ("tensorboard", "/r/validation", "loss")],
            ["train/loss", "validation/loss"],
        ),
        ([("tensorboard", "/r/run", "loss"), ("tensorboard", "/r/run/fold", "loss")], ["loss", "fold/loss"]),
    ],
)
def test_one_value_has_one_curve(reported, shown):
    names = naming.shown_names([naming.Reported(index, 0, *each) for index, each in enumerate(reported)])
    assert [names[index] for index in range(len(reported))] == shown


def test_the_name_tells_which_way_is_better():
    names = ["eval/loss", "val_acc", "rouge2", "eval/f1", "train/learning_rate"]
    assert [naming.goal(name) for name in names] == ["min", "max", "max", "max", None]
