"""The messages in a rosbag2's files, in the order they were written, however those files end.

The readers of rosbags need `metadata.yaml` and each file's index, which a recorder writes last.
"""

import os
import re
import shutil
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import ExitStack, closing
from io import BufferedReader, BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, NamedTuple

import yaml
import zstandard
from mcap.data_stream import ReadDataStream
from mcap.exceptions import EndOfFile, McapError
from mcap.opcode import Opcode
from mcap.records import Channel, Chunk, McapRecord, Message, Schema
from mcap.stream_reader import breakup_chunk, read_magic

from capsule_nav.errors import InputError

METADATA = "metadata.yaml"
SUFFIXES = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd")
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"  # no serialised message starts so
_RECORD_START, _LARGEST_RECORD = struct.Struct("<BQ"), 2**28
# What bytes that are not what they claim to be can raise. lz4 raises RuntimeError.
_DAMAGE = (
    McapError,
    zstandard.ZstdError,
    sqlite3.Error,
    struct.error,
    ValueError,
    RuntimeError,
    OverflowError,
    MemoryError,
)


class Stream(NamedTuple):
    """A topic, as a bag describes it."""

    name: str
    type: str
    qos: str  # rosbag2's YAML


Record = tuple[Stream, int, bytes]  # with the time at which it was logged, and the serialised message


class Storage(ExitStack):
    """A bag's folder, one of its files, or a run folder that holds a bag. Use it in a `with`."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self.damage: dict[str, str] = {}  # what is wrong, by the file's name; complete once all records were read
        self._unpacked: dict[Path, Path] = {}
        try:
            self.files = self._find_files(path)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from error

    def records(self) -> Iterator[Record]:
        for file in self.files:
            try:
                for stream, time, data in self._mcap(file) if ".mcap" in file.suffixes[-2:] else self._sqlite(file):
                    yield stream, time, _decompressed(data) if data.startswith(_ZSTD_MAGIC) else data
            except _DAMAGE:
                self.damage[file.name] = "is cut short or damaged"
            except OSError as error:
                raise InputError(f"{error.filename or file}: {error.strerror}") from error

    def _find_files(self, path: Path) -> list[Path]:
        path.stat()
        if path.name == METADATA:
            path = path.parent
        if path.is_file() and path.name.endswith(SUFFIXES):
            return [path]
        for folder in (path, path / "bag"):
            names = {file.name for file in folder.iterdir()} if folder.is_dir() else set()
            # macOS leaves a ._ file beside each one that it copies, and `ros2 bag play` an unpacked copy.
            parts = {name.removesuffix(".zstd") for name in names if name.endswith(SUFFIXES) and name[:2] != "._"}
            if parts:
                self.damage |= dict.fromkeys(sorted(_listed_parts(folder) - parts), "is missing")
                return [folder / (part if part in names else f"{part}.zstd") for part in sorted(parts, key=_numbered)]
        raise InputError(f"{path}: not a rosbag2, which is a .mcap or .db3 file, or a folder of them")

    def _mcap(self, file: Path) -> Iterator[Record]:
        types: dict[int, str] = {}
        streams: dict[int, Stream] = {}
        with _opened(file) as source:
            read_magic(ReadDataStream(source))
            for record in self._mcap_records(file, source):
                if isinstance(record, Message):
                    if stream := streams.get(record.channel_id):
                        yield stream, record.log_time, record.data
                elif isinstance(record, Schema):
                    types[record.id] = record.name
                elif isinstance(record, Channel):
                    qos = record.metadata.get("offered_qos_profiles", "")
                    streams[record.id] = Stream(record.topic, types.get(record.schema_id, ""), qos)

    def _mcap_records(self, file: Path, source: IO[bytes], within_chunk: bool = False) -> Iterator[McapRecord]:
        """Unlike the library's own loop, it notices half a record, saves half a chunk, and skips the indexes."""
        while True:
            opcode, length = _RECORD_START.unpack(source.read(_RECORD_START.size))
            body = source.read(min(length, _LARGEST_RECORD))
            if opcode == Opcode.MESSAGE_INDEX and len(body) == length:  # most records are
                continue
            fields = ReadDataStream(BytesIO(body))
            if len(body) < length:
                if opcode == Opcode.CHUNK and not within_chunk and not (chunk := Chunk.read(fields)).compression:
                    yield from self._mcap_records(file, BytesIO(chunk.data), within_chunk=True)
                raise EndOfFile
            if opcode == Opcode.CHUNK:
                try:
                    yield from _records_in(Chunk.read(fields))
                except _DAMAGE:
                    self.damage[file.name] = "has a damaged piece"
            elif opcode == Opcode.MESSAGE:
                yield Message.read(fields, length)
            elif opcode in (Opcode.SCHEMA, Opcode.CHANNEL):
                yield (Schema if opcode == Opcode.SCHEMA else Channel).read(fields)
            elif opcode == Opcode.FOOTER:
                return
            elif not opcode:  # as where a power cut left zeros
                raise EndOfFile

    def _sqlite(self, file: Path) -> Iterator[Record]:
        file = self._unpack(file) if file.suffix == ".zstd" or _part_of_a_page(file) else file
        # A killed recorder's last messages are in its write-ahead log. Without one, leave no file beside the bag.
        access = "mode=ro" if file.with_name(f"{file.name}-wal").exists() else "immutable=1"
        with closing(sqlite3.connect(f"{file.resolve().as_uri()}?{access}", uri=True)) as database:
            database.execute("PRAGMA writable_schema = ON")  # or it refuses a file that is shorter than its header says
            topics = database.execute("SELECT id, name, type FROM topics")
            streams = {key: Stream(name, kind, "") for key, name, kind in topics}
            for key, time, data in database.execute("SELECT topic_id, timestamp, data FROM messages ORDER BY id"):
                if key not in streams or not isinstance(data, bytes):
                    raise sqlite3.DatabaseError
                yield streams[key], time, data

    def _unpack(self, file: Path) -> Path:
        """A copy without compression, and without a last part of a page, which SQLite would fill with zeros."""
        if file not in self._unpacked:
            copy = Path(self.enter_context(TemporaryDirectory(prefix="capsule_nav_"))) / "bag.db3"
            with _opened(file) as source, copy.open("wb") as target:
                shutil.copyfileobj(source, target)
            os.truncate(copy, copy.stat().st_size - _part_of_a_page(copy))
            self._unpacked[file] = copy
        return self._unpacked[file]


def _opened(file: Path) -> IO[bytes]:
    if file.suffix != ".zstd":
        return file.open("rb")
    unpacking: Any = zstandard.ZstdDecompressor().stream_reader(file.open("rb"), read_across_frames=True)
    return BufferedReader(unpacking)


def _part_of_a_page(database: Path) -> int:
    """How many bytes follow the last whole page. The header gives a page's size in a code of its own."""
    with database.open("rb") as file:
        code = int.from_bytes(file.read(18)[16:])
    return database.stat().st_size % (code if code > 1 else 65536)


def _records_in(chunk: Chunk) -> list[McapRecord]:
    _check_size(chunk.uncompressed_size)
    return breakup_chunk(chunk, validate_crc=True)


def _check_size(unpacked: int) -> None:
    if unpacked > _LARGEST_RECORD:
        raise ValueError("it unpacks to more than any recorder writes at once")


def _decompressed(data: bytes) -> bytes:
    _check_size(zstandard.frame_content_size(data))  # zstandard trusts this size over the one that it is given
    return zstandard.decompress(data, _LARGEST_RECORD)


def _numbered(name: str) -> list[str | int]:
    """Sorts bag_2 before bag_10."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d+)", name))]


def _listed_parts(folder: Path) -> set[str]:
    """The files that the bag's metadata names. Nothing else in it is needed, so it may be missing or damaged."""
    try:
        paths = yaml.safe_load((folder / METADATA).read_bytes())["rosbag2_bagfile_information"]["relative_file_paths"]
        return {Path(path).name.removesuffix(".zstd") for path in paths}
    except (OSError, yaml.YAMLError, LookupError, TypeError):
        return set()
