"""Opens a file of text, compressed or not, in its encoding."""

import codecs
import io
import os
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from charset_normalizer import from_bytes

from pipeline.errors import PipelineError

COMPRESSIONS = {b"\x1f\x8b": "gzip", b"BZh91AY": "bz2", b"\x28\xb5\x2f\xfd": "zstd"}
# With every code page to choose from, a few accents in a table of numbers match a wrong one.
ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252"]
SAMPLE_BYTES = 1 << 20


@dataclass(frozen=True)
class TextFile:
    path: Path
    compression: str | None
    encoding: str

    @classmethod
    def at(cls, path: Path, table: str, start: bytes, encoding: str | None) -> "TextFile":
        compression = next((v for k, v in COMPRESSIONS.items() if start.startswith(k)), None)
        if encoding is None:
            with _open(path, compression) as stream:
                sample = stream.read(SAMPLE_BYTES)
                while not sample[-4:].isascii() and (more := stream.read(4)):  # split no letter
                    sample += more
            match = from_bytes(sample, cp_isolation=ENCODINGS, threshold=100).best()
            if match is None:
                raise PipelineError(
                    f"{table} is not text in UTF-8, UTF-16 or Windows-1252, nor Parquet or a "
                    "workbook. If it is text, name its --encoding."
                )
            encoding = match.encoding
        try:
            io.TextIOWrapper(io.BytesIO(), encoding)
        except LookupError:
            raise PipelineError(
                f'there is no --encoding "{encoding}". Try utf-8, utf-16 or cp1252.'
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


def _open(path: Path, compression: str | None) -> pa.NativeFile:
    return pa.input_stream(pa.OSFile(os.fsencode(path)), compression)
