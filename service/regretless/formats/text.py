"""A text file's bytes as blocks of numbered lines, whatever the encoding and the line ends."""

import codecs
import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

from bs4.dammit import UnicodeDammit

from regretless.errors import InvalidFile, Problem, show
from regretless.formats.faults import Reject, at_line, refuse_binary
from regretless.limits import Limits

Line = tuple[int, str]

# Small enough that no call on a block keeps other threads waiting.
BLOCK_BYTES = 2**19

# Python's other codecs, such as punycode, are not ways to save a file, and some are very slow.
_CHARSETS = re.compile(r"utf-(8|16|32)|ascii|cp|iso8859|mac-|koi8|shift_jis|euc_|gb|big5")
_LEGACY = ("cp1252", "latin-1")  # the second only for the five bytes that the first leaves out
_SOUND_LINE = re.compile("^[\0-\t\v-\x7f]*+[^\ufffd\n]++$", re.MULTILINE)  # and not ASCII


class Block(NamedTuple):
    """Whole lines, each ending in LF. `first` is the number of the first."""

    first: int
    length: int
    text: str

    def lines(self) -> Iterator[Line]:
        return enumerate(self.text.split("\n")[:-1], self.first)


class Text:
    """A text file that can be read any number of times. `content` gives its bytes in slices."""

    def __init__(
        self,
        content: Callable[[], Iterable[bytes]],
        charset: str | None,
        limits: Limits,
        reject: Reject | None = None,
    ) -> None:
        self._reject = reject
        self._content = content
        self._charset = charset
        self._limits = limits

    @classmethod
    def of(
        cls, body: bytes, charset: str | None, limits: Limits, reject: Reject | None = None
    ) -> "Text":
        return cls(partial(slices_of, body), charset, limits, reject)

    def blocks(self) -> Iterator[Block]:
        return read_blocks(self._content(), self._charset, self._limits, self._reject)

    def start(self) -> Iterator[Line]:
        """At least the first lines, which `blocks` will give again."""
        return lines_of(self.blocks())


def slices_of(body: bytes) -> Iterator[bytes]:
    return (body[start : start + BLOCK_BYTES] for start in range(0, len(body), BLOCK_BYTES))


def lines_of(blocks: Iterable[Block]) -> Iterator[Line]:
    return chain.from_iterable(block.lines() for block in blocks)


def read_blocks(
    content: Iterable[bytes], charset: str | None, limits: Limits, reject: Reject | None = None
) -> Iterator[Block]:
    """The text of a file whose bytes come in slices of any size. A rejected line is left blank."""
    content = iter(content)
    start = b""
    while len(start) < 8 and (more := next(content, None)) is not None:
        start += more
    refuse_binary(start)
    # Unicode's encodings show in the first bytes, by the same rule as for JSON.
    unicode = json.detect_encoding(start)
    encoding = _codec(charset) if charset and unicode == "utf-8" else unicode
    first, after_return = 1, False
    for data in _whole_lines(chain([start], content), _unit_bytes(encoding), limits):
        decoded = UnicodeDammit(data, user_encodings=[encoding, *_LEGACY])
        encoding = decoded.detector.sniffed_encoding or encoding  # a mark gives the byte order
        text, marks = decoded.unicode_markup or "", "\0"
        if decoded.original_encoding != encoding:
            try:
                _refuse_damage(data, encoding, first, is_stated=bool(charset) or unicode != "utf-8")
            except Problem:
                if reject is None:
                    raise
                text, marks = data.decode(encoding, "replace"), "\0\ufffd"
        tidy = _tidy(text.removeprefix("\n") if after_return else text)
        after_return = text.endswith("\r")
        if reject and any(mark in tidy for mark in marks):
            tidy = _without_damage(Block(first, 0, tidy), marks, reject)
        if (at := tidy.find("\0")) >= 0:
            cause = "it holds a NUL byte, so the file is damaged or is not text."
            raise at_line(first + tidy.count("\n", 0, at), cause)
        if length := tidy.count("\n"):
            yield Block(first, length, tidy)
            first += length


def _without_damage(block: Block, marks: str, reject: Reject) -> str:
    kept = []
    for number, line in block.lines():
        if is_damaged := any(mark in line for mark in marks):
            reject(number, at_line(number, "it holds bytes that are not text."), line)
        kept.append("\n" if is_damaged else f"{line}\n")
    return "".join(kept)


def _codec(charset: str) -> str:
    try:
        name = codecs.lookup(charset).name
    except (LookupError, ValueError):
        name = ""
    if not _CHARSETS.match(name):
        raise InvalidFile(f"The charset {show(charset)} is unknown; save the file as UTF-8.")
    # Files labelled Latin-1 are nearly always Windows-1252, as browsers also assume.
    return "cp1252" if name == "iso8859-1" else name


def _unit_bytes(encoding: str) -> int:
    return len("\n\n".encode(encoding)) - len("\n".encode(encoding))


def _whole_lines(content: Iterable[bytes], unit: int, limits: Limits) -> Iterator[bytes]:
    """The same bytes, cut only after a line end, so that each part can be decoded alone."""
    unfinished: list[bytes] = []
    rest, size = b"", 0
    for more in content:
        data = rest + more
        whole_units = len(data) - len(data) % unit
        if end := _after_last_line(data, whole_units, unit):
            yield b"".join([*unfinished, data[:end]])
            unfinished, size = [], 0
        unfinished.append(data[end:whole_units])
        rest, size = data[whole_units:], size + whole_units - end
        limits.enforce("max_body_bytes", size, "Bytes in one line")
    if size or rest:
        yield b"".join([*unfinished, rest])


def _after_last_line(data: bytes, stop: int, unit: int) -> int:
    ends = [0]
    for mark in (b"\n", b"\r"):
        forms = mark.ljust(unit, b"\0"), mark.rjust(unit, b"\0")
        at = stop
        while (at := data.rfind(mark, ends[-1], at)) >= 0:
            if data.startswith(forms, at - at % unit):
                ends.append(at - at % unit + unit)
                break
    return ends[-1]


def _tidy(text: str) -> str:
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if text and not text.endswith("\n"):
        text += "\n"
    if "\ufeff" in text or "\x1a" in text:
        # Files joined end to end have byte-order marks, or DOS's end-of-file mark, on any line.
        text = re.sub("(?m)^(?:\ufeff|\x1a$)", "", text)
    return text


def _refuse_damage(data: bytes, encoding: str, first: int, is_stated: bool) -> None:
    """Windows-1252 makes letters of any bytes, so it must not pass for a damaged other encoding."""
    if encoding in _LEGACY:
        return
    text = _tidy(data.decode(encoding, "replace"))

    def fault(at: int, cause: str) -> Problem:
        return at_line(first + text.count("\n", 0, at), f"{cause} Save the whole file as UTF-8.")

    damaged = text.find("\ufffd")
    if is_stated:
        raise fault(damaged, f"it is not valid {encoding.replace('-sig', '')}, as the file claims.")
    if sound := _SOUND_LINE.search(text):
        raise fault(max(damaged, sound.start()), "its encoding differs from the lines above.")
