"""Declares the factors of every kind of study. They stand together because kinds share them."""

from secmig.records.columns.column import Value, factor

#: These stand in the order in which a cell's name gives them.
FACTORS = (
    factor("kind", Value.WORD, "Kind", "The kind of study."),
    factor(
        "hypervisor",
        Value.WORD,
        "Hypervisor",
        "What ran the guest, or `native` for the host itself.",
    ),
    factor(
        "driver", Value.WORD, "Driver", "The interface through which secmig drove the hypervisor."
    ),
    factor("mode", Value.WORD, "Mode", "Whether the migration is pre-copy or post-copy."),
    factor("workload", Value.WORD, "Workload", "What the guest does while it migrates."),
    factor(
        "fill_kind",
        Value.WORD,
        "Fill kind",
        "Whether the guest's memory holds random data or text.",
    ),
    factor(
        "tunnel",
        Value.WORD,
        "Tunnel",
        "The transport that carries the stream, with its cipher.",
    ),
    factor(
        "phase", Value.WORD, "Phase", "Whether the service sets up sessions or answers requests."
    ),
    factor("benchmark", Value.WORD, "Benchmark", "Which platform baseline runs."),
    factor("nic", Value.WORD, "NIC", "The guest's network card."),
    factor("algorithm", Value.WORD, "Algorithm", "The cipher that runs inside the guest."),
    factor(
        "cipher_mode",
        Value.WORD,
        "Cipher mode",
        "The algorithm's mode of operation, or RSA's padding.",
    ),
    factor("library", Value.WORD, "Library", "The library that implements the algorithm."),
    factor("storage", Value.WORD, "Storage", "Where the data lies, and what encrypts it there."),
    factor(
        "disk_tunnel",
        Value.WORD,
        "Disk tunnel",
        "Whether the disk takes the `same` tunnel as memory, or `none`.",
    ),
    factor(
        "disk_cipher",
        Value.WORD,
        "Disk cipher",
        "The cipher of the disk at rest, with its key's bits as cryptsetup counts them.",
    ),
    factor("pattern", Value.WORD, "Pattern", "How fio reads or writes the disk."),
    factor("compression", Value.WORD, "Compression", "How the hypervisor compresses the stream."),
    factor("fault", Value.WORD, "Fault", "What is broken on purpose during the migration."),
    factor("run", Value.NAME, "Run", "The name of the run, which its shards share."),
    factor("host", Value.NAME, "Host", "The host on which an in-guest trial runs."),
    factor("guest", Value.NAME, "Guest", "The user's own VM that moves. Null for secmig's guest."),
    factor("route", Value.NAME, "Route", "The source host and the destination host."),
    factor(
        "qemu",
        Value.NAME,
        "QEMU",
        "The build of QEMU on lab hosts, or the source's and the destination's.",
    ),
    factor("cpu_model", Value.NAME, "CPU model", "The CPU that the guest sees."),
    factor(
        "data_kind",
        Value.NAME,
        "Data kind",
        "What is encrypted: random data, text, zeros or a file.",
    ),
    factor(
        "kernbench_target", Value.NAME, "Kernbench target", "How much of Linux each build compiles."
    ),
    factor("key_bits", Value.NUMBER, "Key bits", "The size of the key, in bits."),
    factor("vcpus", Value.NUMBER, "vCPUs", "The number of the guest's virtual CPUs."),
    factor("threads", Value.NUMBER, "Threads", "The number of processes that share the RSA work."),
    factor(
        "clients", Value.NUMBER, "Clients", "The number of clients that use the service at once."
    ),
    factor("requests", Value.NUMBER, "Requests", "The number of requests that each client sends."),
    factor("digits", Value.NUMBER, "Digits", "The number of decimals of pi to compute."),
    factor(
        "postcopy_after_rounds",
        Value.NUMBER,
        "Post-copy after rounds",
        "The number of pre-copy rounds before the switch to post-copy.",
    ),
    factor(
        "size_bytes",
        Value.NUMBER,
        "Size",
        "How much data is encrypted or moved, or how much of a disk fio uses.",
        unit="bytes",
    ),
    factor(
        "working_set_bytes",
        Value.NUMBER,
        "Working set",
        "How much memory the workload goes over.",
        unit="bytes",
    ),
    factor(
        "dirty_rate_bytes_per_s",
        Value.NUMBER,
        "Dirty rate",
        "How fast the workload is asked to write.",
        unit="bytes_per_s",
        limit=True,
    ),
    factor("memory_bytes", Value.NUMBER, "Memory", "The size of the guest's memory.", unit="bytes"),
    factor(
        "fill_bytes",
        Value.NUMBER,
        "Fill",
        "How much of the guest's memory holds data, the working set included.",
        unit="bytes",
    ),
    factor(
        "array_bytes",
        Value.NUMBER,
        "Array",
        "The size of each of STREAM's three arrays.",
        unit="bytes",
    ),
    factor(
        "disk_bytes",
        Value.NUMBER,
        "Disk",
        "The size of the disk that moves with the guest, or of the filesystem in a crypto trial.",
        unit="bytes",
    ),
    factor(
        "sector_size_bytes",
        Value.NUMBER,
        "Sector size",
        "The unit in which a disk is encrypted.",
        unit="bytes",
    ),
    factor(
        "block_size_bytes",
        Value.NUMBER,
        "Block size",
        "The size of each read or write.",
        unit="bytes",
    ),
    factor(
        "queue_depth",
        Value.NUMBER,
        "Queue depth",
        "How many reads or writes are under way at once.",
    ),
    factor(
        "request_rate_per_s",
        Value.NUMBER,
        "Request rate",
        "How many requests the service's client sends.",
        unit="per_s",
    ),
    factor(
        "link_mbit_s",
        Value.NUMBER,
        "Link",
        "The speed of the link between the hosts.",
        unit="mbit_s",
        limit=True,
    ),
    factor(
        "downtime_limit_ms",
        Value.NUMBER,
        "Downtime limit",
        "The longest pause that pre-copy may plan for its last round.",
        unit="ms",
    ),
    factor("channels", Value.NUMBER, "Channels", "The number of connections that carry memory."),
    factor(
        "concurrent",
        Value.NUMBER,
        "Concurrent guests",
        "The number of guests that migrate at once.",
    ),
    factor(
        "auto_converge",
        Value.FLAG,
        "Auto-converge",
        "Whether the hypervisor slows the guest until pre-copy can finish.",
    ),
    factor(
        "postcopy_preempt",
        Value.FLAG,
        "Post-copy preempt",
        "Whether pages that the guest waits for take a channel of their own.",
    ),
)
