import json

from training.supervisor.spool import ExitRecord, Spool


def test_an_exit_record_with_a_later_releases_key_is_read(tmp_path):
    spool = Spool(tmp_path)
    spool.exit.write_text(json.dumps({"cause": "exit", "exit_code": 0, "time": 1.5, "joules": 9}))
    assert spool.read_exit() == ExitRecord("exit", 0, 1.5)
