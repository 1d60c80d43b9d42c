"""The ciphers of a disk at rest, and dm-crypt in a guest."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from secmig.hosts.shell import Command, Shell
from secmig.records.errors import CommandError
from secmig.records.units import MIB

STORAGES = PLAIN, DM_CRYPT, QEMU_LUKS = "plain", "dm-crypt", "qemu-luks"
LUKS_HEADER_BYTES = 2 * MIB
SECTOR_BYTES = 512

_MAPPING = "secmig-crypto"
# The guest has no udev, and libdevmapper would wait for it.
_CRYPTSETUP = ("env", "DM_DISABLE_UDEV=1", "cryptsetup", "--batch-mode")


@dataclass(frozen=True)
class DiskCipher:
    #: As cryptsetup spells the cipher and counts its key. XTS takes two keys of half that size.
    spelled: str
    key_bits: int
    #: QEMU's name for it, if its LUKS has it.
    in_qemu: str | None


USUAL_CIPHER = "aes-xts-512"
CIPHERS = {
    "aes-xts-256": DiskCipher("aes-xts-plain64", 256, "aes-128"),
    USUAL_CIPHER: DiskCipher("aes-xts-plain64", 512, "aes-256"),
    "serpent-xts-256": DiskCipher("serpent-xts-plain64", 256, "serpent-128"),
    "serpent-xts-512": DiskCipher("serpent-xts-plain64", 512, "serpent-256"),
    "adiantum": DiskCipher("xchacha12,aes-adiantum-plain64", 256, None),
}


@dataclass(frozen=True)
class Luks:
    """The default is the format and cipher of QEMU's own LUKS, so that the two compare."""

    version: int = 1
    cipher: DiskCipher = CIPHERS[USUAL_CIPHER]
    sector_bytes: int = SECTOR_BYTES

    def options(self) -> Command:
        # The key is random and thrown away, so stretching it would only delay the start.
        words: list[str | int] = ["--pbkdf", "pbkdf2", "--pbkdf-force-iterations", 1000]
        words += ["--type", f"luks{self.version}", "--offset", LUKS_HEADER_BYTES // 512]
        words += ["--cipher", self.cipher.spelled, "--key-size", self.cipher.key_bits]
        return [*words, "--sector-size", self.sector_bytes] if self.version > 1 else words


def open_dm_crypt(shell: Shell, disk: str, key: PurePosixPath, luks: Luks) -> str:
    """Format the disk, and return the device that decrypts it."""
    # Only udev would load this driver, and without it dm-crypt quietly uses the kernel's
    # portable AES. It refuses to load where the CPU has no AES-NI.
    with suppress(CommandError):
        shell.run(["modprobe", "aesni-intel"])
    shell.run(["modprobe", "-a", "dm-crypt", "xts"])
    shell.run(["dd", "if=/dev/urandom", f"of={key}", "bs=32", "count=1", "status=none"])
    shell.run([*_CRYPTSETUP, "luksFormat", *luks.options(), "--key-file", key, disk])
    shell.run([*_CRYPTSETUP, "open", "--key-file", key, disk, _MAPPING])
    return f"/dev/mapper/{_MAPPING}"


@contextmanager
def dm_crypt(shell: Shell, disk: str, key: PurePosixPath, luks: Luks) -> Iterator[str]:
    device = open_dm_crypt(shell, disk, key, luks)
    with shell.afterwards([*_CRYPTSETUP, "close", _MAPPING]):
        yield device


def dm_crypt_seen(shell: Shell) -> tuple[DiskCipher | None, int]:
    """The cipher and the sector size that the kernel's mapping really has."""
    lines = (line.partition(":") for line in shell.lines([*_CRYPTSETUP, "status", _MAPPING]))
    said = {key.strip(): value.split()[0] for key, _, value in lines if value.strip()}
    seen = (said["cipher"], int(said["keysize"]))
    matching = (cipher for cipher in CIPHERS.values() if (cipher.spelled, cipher.key_bits) == seen)
    return next(matching, None), int(said["sector size"])
