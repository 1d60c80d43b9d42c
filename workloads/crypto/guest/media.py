"""Where a trial's data lies: in files, or in memory. Neither's buffers grow with the data."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from .cipher import CHUNK_BYTES, Cipher
from .data import Data, lengths
from .protocol import Mismatch

WINDOW_CHUNKS = 4

# A shorter piece of ciphertext could equal its input by chance.
_TELLING_BYTES = 16


class Medium(ABC):
    """Only `encrypt` and `decrypt` are timed."""

    def __init__(self, cipher: Cipher, data: Data, size_bytes: int) -> None:
        self._cipher = cipher
        self._blocks = cipher.blocks
        self._step = cipher.blocks.plain_chunk
        self._data = data
        self._size_bytes = size_bytes

    @abstractmethod
    def before_encrypt(self) -> None: ...

    @abstractmethod
    def encrypt(self) -> None: ...

    @abstractmethod
    def before_decrypt(self) -> None: ...

    @abstractmethod
    def decrypt(self) -> None: ...

    @abstractmethod
    def _pieces(self) -> Iterator[tuple[bytes, bytes, bytes]]:
        """Each chunk of the input, of the ciphertext, and of what decryption gave."""

    def verify(self) -> None:
        hides = self._cipher.spec.algorithm != "none"
        for index, (plain, sealed, restored) in enumerate(self._pieces()):
            where = f"in the chunk at byte {index * self._step}"
            if restored != plain:
                raise Mismatch(f"decryption did not restore the input {where}")
            if hides and len(plain) >= _TELLING_BYTES and sealed.startswith(plain):
                raise Mismatch(f"the ciphertext equals the input {where}")


class Files(Medium):
    def __init__(self, cipher: Cipher, data: Data, size_bytes: int, folder: Path) -> None:
        super().__init__(cipher, data, size_bytes)
        self._input = folder / "input"
        self._sealed = folder / "ciphertext"
        self._restored = folder / "restored"
        self._source, self._target = _buffer(CHUNK_BYTES), _buffer(CHUNK_BYTES)
        self._tag = b""

    def before_encrypt(self) -> None:
        with _durable(self._input) as file:
            file.writelines(self._data.chunks(self._size_bytes, self._step))
        _forget(self._input)

    def encrypt(self) -> None:
        stream = self._cipher.start(encrypt=True)
        with self._input.open("rb") as source, _durable(self._sealed) as target:
            while length := source.readinto(self._source[: self._step]):
                padded = self._blocks.padded(length)
                self._source[length:padded] = bytes(padded - length)
                sealed = self._target[: self._blocks.sealed_bytes(length)]
                stream.update(self._source[:padded], sealed)
                target.write(sealed)
            self._tag = stream.finish()

    def before_decrypt(self) -> None:
        self._input.unlink()
        _forget(self._sealed)

    def decrypt(self) -> None:
        stream = self._cipher.start(encrypt=False, tag=self._tag)
        with self._sealed.open("rb") as source, _durable(self._restored) as target:
            for length in lengths(self._size_bytes, self._step):
                sealed = self._source[: self._blocks.sealed_bytes(length)]
                if source.readinto(sealed) < len(sealed):
                    raise Mismatch("the ciphertext is cut short")
                stream.update(sealed, self._target[: self._blocks.padded(length)])
                target.write(self._target[:length])
            stream.finish()

    def _pieces(self) -> Iterator[tuple[bytes, bytes, bytes]]:
        with self._sealed.open("rb") as sealed, self._restored.open("rb") as restored:
            for plain in self._data.chunks(self._size_bytes, self._step):
                length = len(plain)
                yield plain, sealed.read(self._blocks.sealed_bytes(length)), restored.read(length)


class InMemory(Medium):
    """Data that outgrows the window is that window again and again, each time a new message."""

    def __init__(self, cipher: Cipher, data: Data, size_bytes: int) -> None:
        super().__init__(cipher, data, size_bytes)
        self._window = min(size_bytes, WINDOW_CHUNKS * self._step)
        self._input = [_buffer(CHUNK_BYTES) for _ in range(WINDOW_CHUNKS)]
        self._sealed = [_buffer(CHUNK_BYTES) for _ in range(WINDOW_CHUNKS)]
        self._restored = [_buffer(CHUNK_BYTES) for _ in range(WINDOW_CHUNKS)]
        self._tags: dict[int, bytes] = {}

    def before_encrypt(self) -> None:
        for index, chunk in enumerate(self._data.chunks(self._window, self._step)):
            self._input[index][: len(chunk)] = chunk

    def encrypt(self) -> None:
        for message in lengths(self._size_bytes, self._window):
            stream = self._cipher.start(encrypt=True)
            for index, padded, sealed in self._spans(message):
                stream.update(self._input[index][:padded], self._sealed[index][:sealed])
            self._tags[message] = stream.finish()

    def before_decrypt(self) -> None:
        """The ciphertext is where decryption will look for it."""

    def decrypt(self) -> None:
        for message in lengths(self._size_bytes, self._window):
            stream = self._cipher.start(encrypt=False, tag=self._tags[message])
            for index, padded, sealed in self._spans(message):
                stream.update(self._sealed[index][:sealed], self._restored[index][:padded])
            stream.finish()

    def _spans(self, message: int) -> Iterator[tuple[int, int, int]]:
        for index, length in enumerate(lengths(message, self._step)):
            yield index, self._blocks.padded(length), self._blocks.sealed_bytes(length)

    def _pieces(self) -> Iterator[tuple[bytes, bytes, bytes]]:
        for index, plain in enumerate(self._data.chunks(self._window, self._step)):
            yield plain, bytes(self._sealed[index]), bytes(self._restored[index][: len(plain)])


def _buffer(size_bytes: int) -> memoryview:
    # bytearray writes its zeros, so the pages are faulted in before the clock starts.
    return memoryview(bytearray(size_bytes))


@contextmanager
def _durable(path: Path) -> Iterator[BinaryIO]:
    with path.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def _forget(path: Path) -> None:
    """Drop a file from the page cache, so that reading it reaches the disk."""
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
