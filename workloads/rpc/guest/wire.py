"""Frames on a TCP connection, and the fields inside a message."""

from __future__ import annotations

import socket
import struct

_LENGTH = struct.Struct(">H")


class Rejected(Exception):
    """A message failed one of its checks."""


def pack(*fields: bytes) -> bytes:
    return b"".join(_LENGTH.pack(len(field)) + field for field in fields)


def unpack(message: bytes, count: int) -> list[bytes]:
    fields: list[bytes] = []
    position = 0
    while len(fields) < count and position + _LENGTH.size <= len(message):
        start = position + _LENGTH.size
        position = start + _LENGTH.unpack_from(message, position)[0]
        fields.append(message[start:position])
    if len(fields) != count or position != len(message):
        raise Rejected("malformed message")
    return fields


class MessageLink:
    def __init__(self, connection: socket.socket) -> None:
        # Otherwise a delayed acknowledgement would add 40 ms to a round trip.
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._connection = connection
        self._incoming = connection.makefile("rb")

    def send(self, frame: bytes) -> None:
        self._connection.sendall(pack(frame))

    def receive(self) -> bytes:
        return self._read(_LENGTH.unpack(self._read(_LENGTH.size))[0])

    def close(self) -> None:
        self._incoming.close()
        self._connection.close()

    def _read(self, size: int) -> bytes:
        data = self._incoming.read(size)
        if len(data) < size:
            raise ConnectionError("the other end closed the connection")
        return data


def contexts(greeting: bytes, sequence: int) -> tuple[bytes, bytes]:
    """What ties a request, and its reply, to one place in one connection, against replay."""
    place = greeting + sequence.to_bytes(8, "big")
    return b"request" + place, b"reply" + place
