"""Run on a host: give a QEMU with no guest its memory, and check what arrived there.

    start FILE_BYTES COUNT CONTENT MARKER COMMAND...   run COMMAND with COUNT files in memory
    check PATH CONTENT MARKER                          print the wrong pages, and all pages

The files are open from descriptor 100 on, and have no name, so they go when COMMAND does.
The host's own Python runs this, so it must work on version 3.9.
"""

import hashlib
import mmap
import os
import sys
import time

PAGE = 4096
FIRST_DESCRIPTOR = 100
#: A file repeats one block. It is longer than zstd's window, and a prime number of pages, so
#: that a page in the wrong place shows.
BLOCK_BYTES = 1021 * PAGE
FREE_EVERY_S = 0.02


def block(content: str, marker: str) -> bytes:
    """Each page starts with the marker."""
    noise = hashlib.shake_128(marker.encode())
    if content == "text":
        words = [b"%07o " % (number * 7919) for number in range(16)] * 16
        data = bytearray(b"".join(map(words.__getitem__, noise.digest(BLOCK_BYTES // 8))))
    else:
        data = bytearray(noise.digest(BLOCK_BYTES))
    for place in range(0, BLOCK_BYTES, PAGE):
        data[place : place + len(marker)] = marker.encode()
    return bytes(data)


def start(file_bytes: int, count: int, content: str, marker: str, command: "list[str]") -> None:
    files = range(FIRST_DESCRIPTOR, FIRST_DESCRIPTOR + count)
    for descriptor in files:
        os.dup2(made := os.memfd_create("secmig"), descriptor)
        os.close(made)
        if content != "empty":
            data = block(content, marker)
            for place in range(0, file_bytes, BLOCK_BYTES):
                os.write(descriptor, data[: file_bytes - place])
        os.ftruncate(descriptor, file_bytes)
    if count > 1 and not os.fork():
        keep_freeing(files[1:], file_bytes)
    os.execvp(command[0], command)


def keep_freeing(files: range, file_bytes: int) -> None:
    """Drop the pages that arrive in these files, for as long as the parent lives."""
    parent, maps = os.getppid(), {file: mmap.mmap(file, file_bytes) for file in files}
    while os.getppid() == parent:
        for descriptor, mapped in maps.items():
            if os.fstat(descriptor).st_blocks:
                mapped.madvise(mmap.MADV_REMOVE)
        time.sleep(FREE_EVERY_S)
    sys.exit()


def check(path: str, content: str, marker: str) -> None:
    expected, wrong, pages = block(content, marker), 0, 0
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        while found := file.read(BLOCK_BYTES):
            places = range(0, len(found), PAGE)
            pages += len(places)
            if not expected.startswith(found):
                wrong += sum(found[at : at + PAGE] != expected[at : at + PAGE] for at in places)
    print(wrong, pages)


if __name__ == "__main__":
    action, *words = sys.argv[1:]
    if action == "check":
        check(*words)
    else:
        start(int(words[0]), int(words[1]), words[2], words[3], words[4:])
