"""Published test vectors, run through the same code that is then timed."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from . import libraries
from .protocol import Failure, Mismatch, Spec
from .rsa import Key, RsaCipher

VECTORS = Path(__file__).with_name("vectors.json")


class Vector(NamedTuple):
    """All in hexadecimal. An RSA key is its five numbers, with spaces between."""

    source: str
    algorithm: str
    #: `block` is the bare block cipher.
    mode: str
    key: str
    plain: str
    sealed: str
    iv: str = ""
    tag: str = ""


def check(spec: Spec) -> None:
    for vector in vectors_for(spec):
        try:
            passed = (_rsa_agrees if spec.algorithm == "rsa" else _agrees)(vector, spec.library)
        except Mismatch:
            passed = False
        if not passed:
            raise Failure(f"{spec} fails the published test vector of {vector.source}")


def vectors_for(spec: Spec) -> Iterator[Vector]:
    published = [Vector(**fields) for fields in json.loads(VECTORS.read_bytes())]
    matching = [vector for vector in published if vector.algorithm == spec.algorithm]
    yield from (_in_mode(vector, spec.mode) for vector in matching if vector.mode == "block")
    # Most ciphers have no vectors for most modes. The library's mode is then checked with AES.
    in_mode = [vector for vector in matching if vector.mode == spec.mode]
    yield from in_mode or (v for v in published if (v.algorithm, v.mode) == ("aes", spec.mode))


def _in_mode(vector: Vector, mode: str) -> Vector:
    """A bare block is also CTR's first block of key stream, and CBC's first under a zero IV."""
    zeros = "0" * len(vector.plain)
    if mode == "ctr":
        return vector._replace(mode="ctr", iv=vector.plain, plain=zeros)
    return vector._replace(mode="cbc", iv=zeros)


def _agrees(vector: Vector, library: str) -> bool:
    key, plain, sealed, iv, tag = map(bytes.fromhex, vector[3:])
    key_bits = 8 * len(key) // (2 if vector.mode == "xts" else 1)
    cipher = libraries.symmetric(Spec(vector.algorithm, key_bits, vector.mode, library), key, iv)
    return cipher.seal(plain) == (sealed, tag) and cipher.unseal(sealed, tag) == plain


def _rsa_agrees(vector: Vector, library: str) -> bool:
    key = Key(*(int(number, 16) for number in vector.key.split()))
    plain, sealed = bytes.fromhex(vector.plain), bytes.fromhex(vector.sealed)
    cipher = libraries.rsa(Spec("rsa", key.n.bit_length(), vector.mode, library), key)
    assert isinstance(cipher, RsaCipher)
    try:
        ours = cipher.encrypt_block(plain)
        # OAEP draws a new seed each time, so only decryption can be held to a published answer.
        encrypts = cipher.decrypt_block(ours) == plain if vector.mode == "oaep" else ours == sealed
        return encrypts and cipher.decrypt_block(sealed) == plain
    except ValueError:
        return False
