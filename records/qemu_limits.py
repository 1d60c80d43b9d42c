"""Holds the limits of QEMU's migration that both a study and its analysis must know."""

from secmig.records.units import PAGE_BYTES

#: QEMU takes no more parallel channels.
MOST_CHANNELS = 255
#: zlib at level 0 compresses nothing. It makes TLS cheaper by joining pages into full records.
ZLIB_0 = "zlib-0"
#: QEMU applies these only in multifd channels, so they take at least one.
MULTIFD_COMPRESSIONS = ("zstd", ZLIB_0)
#: GnuTLS changes a TLS 1.3 AES-GCM key after 2^24 records, and QEMU can crash when it does.
#: QEMU sends two records for each page.
REKEY_BYTES = 2**24 // 2 * PAGE_BYTES
