"""Turn one stream of bytes into the lines that a terminal would have been left with.

A row is open while it may still be redrawn. It settles once the cursor has stayed below it for a
moment, which a nested progress bar's hop to the next row and back does not reach. A settled row
keeps its place, empty, so that cursor movements still count rightly.
"""

import codecs
import re

from training.supervisor import colours

SETTLE_SECONDS = 0.2
# For a row that was redrawn after it had settled: its program parks the cursor below its display.
PARKED_SETTLE_SECONDS = 15.0
HEIGHT = 100
WIDTH = 16000
# Past a row's text the cursor stops at this column. Else ten bytes could store WIDTH spaces.
MARGIN = 500

_CONTROL = re.compile(
    r"([\n\r\x08])"
    r"|\x1b\[([0-?]{0,64})[ -/]{0,4}([@-~])"
    r"|\x1b\][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)"
    r"|\x1b[ -/]{0,4}[0-Z\\^-~]"
    r"|[\x01-\x07\x0b\x0c\x0e-\x1f\x7f]"
)
_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}|\][^\x07\x1b\n]{0,2048}\x1b?|[ -/]{0,4})\Z")
_PLAIN_BYTES = bytes([9, 10, *range(32, 127), *range(128, 256)])

# When the text was written, and one or more lines, each ending in a newline.
Lines = tuple[float, str]


class _Row:
    __slots__ = ("left_at", "parked", "pens", "redrawn", "settled", "text", "time")

    def __init__(self, now: float) -> None:
        self.text = ""
        self.pens: list[str] | None = None
        self.time = self.left_at = now
        self.redrawn = self.settled = self.parked = False

    def render(self) -> str:
        # Bars rub out their old text with spaces.
        text = self.text.rstrip(" ") if self.redrawn else self.text
        if self.pens is None:
            return text + "\n"
        runs, length = [], 0
        for run in colours.paint(text, self.pens):
            if length and length + len(run) > WIDTH:
                runs.append("\n")
                length = 0
            runs.append(run)
            length += len(run)
        return "".join(runs) + "\n"


class Terminal:
    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unfinished = ""
        self._rows = [_Row(0.0)]
        self._row = self._column = 0
        self._pen = ""
        self._now = 0.0
        self._settled: list[Lines] = []
        self._may_settle = False

    def feed(self, data: bytes, now: float) -> None:
        self._now = now
        self._may_settle = True
        data = data.replace(b"\r\n", b"\n")
        plain = not (self._unfinished or self._pen or data.translate(None, _PLAIN_BYTES))
        text = self._unfinished + self._decoder.decode(data).replace("\0", "\ufffd")
        self._unfinished = ""
        if plain:
            text = self._pass_through(text)
        elif unfinished := _UNFINISHED.search(text, max(0, len(text) - 2100)):
            text, self._unfinished = text[: unfinished.start()], unfinished[0]
        self._interpret(text)

    def take_settled(self, now: float) -> list[Lines]:
        if self._may_settle:
            self._may_settle = False
            for row in self._rows[: self._row]:
                if row.settled:
                    continue
                # A clock that was set back must not hold lines up.
                if -2 < now - row.left_at < (PARKED_SETTLE_SECONDS if row.parked else SETTLE_SECONDS):
                    self._may_settle = True
                else:
                    self._settle(row)
        settled, self._settled = self._settled, []
        return settled

    def open_lines(self, pending: str = "") -> list[Lines]:
        """`pending` has not been fed yet, and is shown where it would simply extend the last row."""
        lines = [(row.time, row.render()) for row in self._rows[: self._end()] if not row.settled]
        row = self._rows[-1]
        if (
            pending
            and self._rows[self._row] is row
            and self._column == len(row.text)
            and not self._unfinished
        ):
            if self._end() == len(self._rows):
                lines.pop()
            lines.append((self._now, row.render()[:-1] + pending + "\n"))
        return lines

    @property
    def is_mid_line(self) -> bool:
        return self._column > 0

    def close(self) -> list[Lines]:
        """Everything that has not been taken yet."""
        self._write(self._decoder.decode(b"", final=True))
        for row in self._rows[: self._end()]:
            self._settle(row)
        return self._settled

    def _end(self) -> int:
        end = len(self._rows)
        while end > self._row and not self._rows[end - 1].text.strip(" "):
            end -= 1
        return end

    def _pass_through(self, text: str) -> str:
        """Settle in bulk the plain lines that would scroll out of reach anyway, and return the rest."""
        pieces = text.rsplit("\n", HEIGHT + 1)
        if len(pieces) <= HEIGHT + 1 or self._row != len(self._rows) - 1:
            return text
        first, newline, bulk = pieces[0].partition("\n")
        self._write(first)
        for row in self._rows:
            self._settle(row)
        self._rows, self._row, self._column = [_Row(self._now)], 0, 0
        if newline:
            self._settled += [(self._now, block) for block in _blocks(bulk + "\n")]
        return "\n".join(pieces[1:])

    def _interpret(self, text: str) -> None:
        start = 0
        for control in _CONTROL.finditer(text):
            if control.start() > start:
                self._write(text[start : control.start()])
            start = control.end()
            character, parameters, action = control.groups()
            if character == "\n":
                self._move_down()
                self._column = 0
            elif character == "\r":
                self._column = 0
            elif character:
                self._column = max(0, self._column - 1)
            elif action and not parameters.strip("0123456789;:"):
                self._act(action, parameters)
        self._write(text[start:])

    def _act(self, action: str, parameters: str) -> None:
        if action == "m":
            self._pen = colours.apply(self._pen, parameters)
            return
        number = int(parameters) if parameters.isdigit() else 0
        distance = max(1, number)
        if action in "AF":
            self._row = max(0, self._row - distance)
        elif action in "BE":
            # Unlike a newline this stops at the bottom, and does not hold up the rows that it passes.
            self._rows[self._row].left_at = self._now
            self._row = min(self._row + distance, HEIGHT - 1)
            self._rows += [_Row(self._now) for _ in range(self._row + 1 - len(self._rows))]
        elif action == "C":
            self._move_to(self._column + distance)
        elif action == "D":
            self._column = max(0, self._column - distance)
        elif action == "G":
            self._move_to(distance - 1)
        elif action == "K":
            self._erase(self._rows[self._row], number)
        elif action == "J" and number == 0:
            # Clearing the whole screen is ignored: a log keeps what was printed.
            self._erase(self._rows[self._row], 0)
            del self._rows[self._row + 1 :]
        if action in "EF":
            self._column = 0

    def _move_to(self, column: int) -> None:
        self._column = min(column, max(MARGIN, self._column, len(self._rows[self._row].text)))

    def _erase(self, row: _Row, part: int) -> None:
        if part == 1:
            count = min(len(row.text), self._column + 1)
            row.text = " " * count + row.text[count:]
        else:
            row.text = row.text[: self._column if part == 0 else 0]
            if row.pens is not None:
                del row.pens[len(row.text) :]

    def _write(self, text: str) -> None:
        while text:
            if self._column >= WIDTH:
                for row in self._rows[: self._row + 1]:
                    self._settle(row)
                self._move_down()
                self._column = 0
            row, start = self._rows[self._row], self._column
            piece, text = text[: WIDTH - start], text[WIDTH - start :]
            self._column = end = start + len(piece)
            if row.settled:
                row.settled, row.parked = False, True
            row.redrawn = row.redrawn or start < len(row.text)
            if self._pen and row.pens is None:
                row.pens = [""] * len(row.text)
            if row.pens is not None:
                row.pens += [""] * (start - len(row.pens))
                row.pens[start:end] = [self._pen] * len(piece)
            row.text = row.text[:start].ljust(start) + piece + row.text[end:]
            row.time = row.left_at = self._now

    def _move_down(self) -> None:
        row = self._rows[self._row]
        row.left_at = self._now
        if not row.text:
            row.time = self._now
        self._row += 1
        if self._row == len(self._rows):
            self._rows.append(_Row(self._now))
            if len(self._rows) > HEIGHT:
                self._settle(self._rows.pop(0))
                self._row -= 1

    def _settle(self, row: _Row) -> None:
        if not row.settled:
            lines = row.render()
            self._settled += [(row.time, lines)] if len(lines) <= WIDTH else _split(row.time, lines)
            row.text, row.pens, row.settled = "", None, True


def _split(time: float, lines: str) -> list[Lines]:
    return [(time, line + "\n") for line in lines[:-1].split("\n")]


def _blocks(lines: str) -> list[str]:
    """Whole lines in blocks of about WIDTH characters. A longer line is broken."""
    blocks, start = [], 0
    while start < len(lines):
        if end := lines.rfind("\n", start, start + WIDTH + 1) + 1:
            blocks.append(lines[start:end])
        else:
            end = start + WIDTH
            blocks.append(lines[start:end] + "\n")
        start = end
    return blocks
