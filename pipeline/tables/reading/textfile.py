"""Opens a file of text, compressed or not, in its encoding."""

import codecs
import io
import os
from dataclasses import dataclass
from pathlib import Path

import chardetng_py
import pyarrow as pa

from pipeline.errors import PipelineError

COMPRESSIONS = {b"\x1f\x8b": "gzip", b"BZh91AY": "bz2", b"\x28\xb5\x2f\xfd": "zstd"}
BYTE_ORDER_MARKS = {  # one of UTF-32's starts like one of UTF-16's
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# The detector takes a country's domain as a hint. With none, it reads £ and µ as Polish letters.
WESTERN = b"uk"
SAMPLE_BYTES = 1 << 20


@dataclass(frozen=True)
class TextFile:
    path: Path
    compression: str | None
    encoding: str

    @classmethod
    def at(cls, path: Path, table: str, start: bytes, encoding: str | None) -> "TextFile":
        compression = _marked(start, COMPRESSIONS)
        encoding = encoding or _detect(path, compression, table)
        try:
            io.TextIOWrapper(io.BytesIO(), encoding)
        except LookupError:
            raise PipelineError(
                f'cannot read {table} as "{encoding}". Name an --encoding such as utf-8 or cp1252.'
            ) from None
        return cls(path, compression, codecs.lookup(encoding).name)

    @property
    def is_utf8(self) -> bool:
        return self.encoding in ("utf-8", "utf-8-sig", "ascii")

    def open_bytes(self) -> pa.NativeFile:
        return _open(self.path, self.compression)

    def open_text(self) -> io.TextIOWrapper:
        encoding = "utf-8-sig" if self.is_utf8 else self.encoding
        return io.TextIOWrapper(self.open_bytes(), encoding, newline="")


def _marked(start: bytes, marks: dict[bytes, str]) -> str | None:
    return next((name for mark, name in marks.items() if start.startswith(mark)), None)


def _detect(path: Path, compression: str | None, table: str) -> str:
    """From the first lines that are not ASCII, wherever in the file they are."""
    with io.BufferedReader(_open(path, compression)) as stream:
        blocks = iter(lambda: stream.read(SAMPLE_BYTES), b"")
        sample = next((block for block in blocks if not block.isascii()), b"")
        sample += stream.readline(SAMPLE_BYTES)
    detector = chardetng_py.EncodingDetector()
    detector.feed(sample, last=False)
    encoding = _marked(sample, BYTE_ORDER_MARKS) or detector.guess(tld=WESTERN, allow_utf8=True)
    if b"\0" in sample and not encoding.lower().startswith("utf"):
        raise PipelineError(
            f"{table} is not text, nor Parquet or a workbook. If it is text, name its --encoding."
        )
    return encoding


def _open(path: Path, compression: str | None) -> pa.NativeFile:
    return pa.input_stream(pa.OSFile(os.fsencode(path)), compression)
