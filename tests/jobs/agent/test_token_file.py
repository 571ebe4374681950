import pytest

from jobs.agent.command import _token
from runyard.errors import RunyardError


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_token_is_read_however_its_file_was_saved(tmp_path, encoding):
    (file := tmp_path / "token").write_bytes("ryn_a-B_3\r\n".encode(encoding))
    assert _token(str(file)) == "ryn_a-B_3"


@pytest.mark.parametrize("content", [b"", b"\xef\xbb\xbf\n", b"ryn_\xe9", b"ryn_a\nryn_b"])
def test_a_file_that_holds_no_token_is_refused(tmp_path, content):
    (file := tmp_path / "token").write_bytes(content)
    with pytest.raises(RunyardError, match="Give the node's token"):
        _token(str(file))
