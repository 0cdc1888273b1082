"""Turns a stream of bytes into blocks of whole lines."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from ...fairness.errors import FairkeepError

MAX_LINE = 1 << 20
BLOCK_BYTES = 16 << 20
_BLOCK_LINES = 500_000
LONG_LINE = f"it has a line of more than {MAX_LINE >> 20} MB; write one short row a line"


@dataclass(frozen=True)
class Block:
    """Lines that each end in a line feed, or else the unfinished last line of the file."""

    text: str
    first: int
    """The number of the first line, from 1."""
    last: int

    @property
    def finished(self) -> bool:
        return self.text.endswith("\n")

    @property
    def settled(self) -> int:
        return self.last if self.finished else self.first - 1

    def after(self, line: int) -> "Block":
        """What follows the given line."""
        if line < self.first:
            return self
        rest = "" if line >= self.last else self.text.split("\n", line - self.first + 1)[-1]
        return Block(rest, min(line, self.last) + 1, self.last)


def decode(data: bytes) -> str:
    """Text from UTF-8 or Windows-1252, or from whatever a byte-order mark names."""
    from bs4.dammit import UnicodeDammit

    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if text.count("\0", 0, 1000) > 0.01 * min(len(text), 1000):
        raise FairkeepError("it is not text in a known encoding; save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_blocks(stream: IO[bytes]) -> Iterator[Block]:
    """The stream's lines, a bounded block at a time."""
    data = stream.read(BLOCK_BYTES)
    mark = data[:2] if data[:2] in (b"\xff\xfe", b"\xfe\xff") else b""
    data, line = data[len(mark) :], 0
    while data:
        # Lines cost memory too, so a block of very short ones is cut short.
        lines = max(data.count(b"\n"), data.count(b"\r"))
        most = max(len(data) * _BLOCK_LINES // max(lines, _BLOCK_LINES), 2 * MAX_LINE)
        end = data.rfind(b"\n", 0, most) + 1 or data.rfind(b"\r", 0, most) + 1
        if not end and len(data) > MAX_LINE:
            raise FairkeepError(LONG_LINE)
        end = end + (end % 2 if mark else 0) or len(data)
        if text := decode(mark + data[:end]):
            lines = text.count("\n") + (not text.endswith("\n"))
            yield Block(text, line + 1, line + lines)
            line += lines
        data = data[end:] + (stream.read(BLOCK_BYTES) if len(data) - end <= MAX_LINE * 2 else b"")
