"""Bytes to numbered lines, in one pass, whatever the encoding and the line ends."""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from regretless.errors import InvalidFile, show
from regretless.inputs.formats.faults import at_line
from regretless.limits import Limits

Line = tuple[int, str]

# Small enough that no call on a block keeps other threads waiting.
BLOCK_BYTES = 2**16

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive. Save a spreadsheet as CSV; send an npz as application/x-npz",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Save it as CSV",
    b"\x1f\x8b": "gzip data. Send it with Content-Encoding: gzip",
    b"\x93NUMPY": "a single .npy array. Save it with numpy.savez",
    b"PAR1\x15": "a Parquet file. Save it as CSV",
}
# Python's other codecs, such as punycode, are not ways to save a file, and some are very slow.
_CHARSETS = re.compile(r"utf-(8|16|32)|ascii|cp|iso8859|mac-|koi8|shift_jis|euc_|gb|big5")

# Undecodable bytes become a lone surrogate, which is refused once its line is known.
_MARK_DAMAGE = "regretless.mark"
codecs.register_error(_MARK_DAMAGE, lambda error: ("\udcff", getattr(error, "end", 0)))


def blocks_of(body: bytes) -> Iterator[bytes]:
    return (body[start : start + BLOCK_BYTES] for start in range(0, len(body), BLOCK_BYTES))


def read_lines(blocks: Iterable[bytes], charset: str | None, limits: Limits) -> Iterator[Line]:
    """Each line, without its end.

    Where nothing declares the encoding, the first line that is not ASCII decides between UTF-8
    and Windows-1252, and every later line must agree.
    """
    blocks = iter(blocks)
    start = b""
    while len(start) < 8 and (block := next(blocks, None)) is not None:
        start += block
    declared = _declared_encoding(start, charset)
    blocks = chain([start], blocks)
    if declared not in (None, "utf-8"):
        blocks = _as_utf8(blocks, str(declared))
    found = declared and "utf-8"
    for number, raw in enumerate(_split(blocks, limits), 1):
        if raw.isascii():
            text = raw.decode()
        else:
            text, encoding = _decode(raw)
            found = found or encoding
            if encoding != found:
                raise at_line(number, _wrong_encoding(declared))
            text = text.removeprefix("\ufeff")  # on any line, for files joined end to end
        if "\0" in text:
            raise at_line(number, "it holds a NUL byte, so the file is damaged or is not text.")
        if text != "\x1a":  # the end-of-file mark of DOS
            yield number, text


def _declared_encoding(start: bytes, charset: str | None) -> str | None:
    for magic, what in _NOT_TEXT.items():
        if start.startswith(magic):
            raise InvalidFile(f"The file is not text but {what}.")
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    named = _codec(charset) if charset else None
    if named in (None, "utf-16"):
        if b"\0" in start[:8:2] and b"\0" not in start[1:8:2]:
            return "utf-16-be"
        if named or (start[1:8:2].count(0) > 1 and b"\0" not in start[:8:2]):
            return "utf-16-le"
    return named


def _codec(charset: str) -> str:
    try:
        name = codecs.lookup(charset).name
    except (LookupError, ValueError):
        name = ""
    if not _CHARSETS.match(name):
        raise InvalidFile(f"The charset {show(charset)} is unknown; save the file as UTF-8.")
    # Files labelled Latin-1 are nearly always Windows-1252, as browsers also assume.
    return {"iso8859-1": "cp1252", "utf-8-sig": "utf-8", "utf-32": "utf-32-le"}.get(name, name)


def _as_utf8(blocks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    for text in codecs.iterdecode(blocks, encoding, _MARK_DAMAGE):
        yield text.encode(errors="surrogatepass")


def _split(blocks: Iterable[bytes], limits: Limits) -> Iterator[bytes]:
    unfinished = bytearray()
    count = 0
    after_return = False
    for block in filter(None, blocks):
        lines = (block.removeprefix(b"\n") if after_return else block).splitlines()
        after_return = block.endswith(b"\r")
        rest = b"" if block.endswith((b"\r", b"\n")) else lines.pop()
        if lines and unfinished:
            lines[0] = bytes(unfinished) + lines[0]
            unfinished.clear()
        unfinished += rest
        count += len(lines)
        yield from lines
        limits.enforce("max_body_bytes", len(unfinished), f"Bytes in line {count + 1}")
    if unfinished:
        yield bytes(unfinished)


def _decode(raw: bytes) -> tuple[str, str]:
    try:
        return raw.decode(), "utf-8"
    except UnicodeDecodeError:
        return raw.decode("cp1252", "replace"), "cp1252"


def _wrong_encoding(declared: str | None) -> str:
    if declared:
        return f"it is not valid {declared}, as the file is said to be. Save the file as UTF-8."
    return "its encoding differs from that of the lines above. Save the whole file as UTF-8."
