"""Read a value that must stay out of the shell's history and the list of processes."""

import codecs
import os
import select
import sys

from runyard.errors import RunyardError

# A paste arrives at once, so a pause this long after a line means that nothing follows.
_PASTE_SECONDS = 0.2


def read_hidden(label: str) -> str:
    """From a prompt, or all of standard input less one final newline."""
    data = _prompt(label) if sys.stdin.isatty() else sys.stdin.buffer.read()
    # Notepad and PowerShell begin a file with one of these marks.
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeError:
        raise RunyardError("The value is not UTF-8 text. Encode other data with base64.") from None
    return text[:-2] if text.endswith("\r\n") else text.removesuffix("\n")


def _prompt(label: str) -> bytes:
    """Takes a paste whole. getpass would keep its first line and leave the others for the shell to run."""
    if sys.platform == "win32":
        from getpass import getpass

        return getpass(f"{label}: ").encode()
    import termios

    terminal = sys.stdin.fileno()
    usual, silent = termios.tcgetattr(terminal), termios.tcgetattr(terminal)
    # Not by lines: the terminal would cut a long one short, and withhold a last one with no newline.
    silent[3] &= ~(termios.ECHO | termios.ICANON)
    silent[6][termios.VMIN], silent[6][termios.VTIME] = 1, 0
    erase, kill, end = (usual[6][key] for key in (termios.VERASE, termios.VKILL, termios.VEOF))
    typed = bytearray()
    termios.tcsetattr(terminal, termios.TCSANOW, silent)
    try:
        print(f"{label}: ", end="", file=sys.stderr, flush=True)
        while b"\n" not in typed or select.select([terminal], [], [], _PASTE_SECONDS)[0]:
            if (key := os.read(terminal, 1)) in (b"", end):
                break
            if key in (erase, b"\b"):
                while typed and typed.pop() & 0xC0 == 0x80:  # all the bytes of a character
                    pass
            elif key == kill:
                typed.clear()
            else:
                typed += key
    finally:
        termios.tcsetattr(terminal, termios.TCSAFLUSH, usual)
        print(file=sys.stderr)
    return bytes(typed)
