"""What passes through the door during an exec. docs/jobs/exec.md describes the messages.

A frame is a channel byte, a length of four bytes and that much payload. CONTROL carries a JSON object.
"""

import json
import struct
from typing import Any

STDIN, STDOUT, STDERR, CONTROL = range(4)
HEADER = struct.Struct("!BI")
MAX_PAYLOAD_BYTES = 1 << 16
# How far a sender may run ahead of the other side's `ack`. With it nobody need stop reading, so a
# stalled pipe hides neither a resize, nor a ping, nor the other side's leaving.
WINDOW_BYTES = 1 << 20


def frame(channel: int, payload: bytes) -> bytes:
    return HEADER.pack(channel, len(payload)) + payload


def control(kind: str, **fields: Any) -> bytes:
    return frame(CONTROL, json.dumps({"type": kind, **fields}).encode())
