"""A check in Prometheus's text format, for the node exporter's textfile collector."""

from collections.abc import Iterable

from secmig.records.check import CheckRecord, RuleStatus


def exposition(record: CheckRecord) -> str:
    statuses = (
        ({"host": host.host, "rule": finding.rule, "status": status}, status is finding.status)
        for host in record.hosts
        for finding in host.findings
        for status in RuleStatus
    )
    expiries = (
        ({"host": host.host, "path": each.path, "sha256": each.sha256}, each.not_after.timestamp())
        for host in record.hosts
        for each in host.certificates
    )
    return (
        _gauge("timestamp_seconds", "When the check began.", [({}, record.started.timestamp())])
        + _gauge("status", "1 for the status that a rule has on a host.", statuses)
        + _gauge("certificate_expiry_timestamp_seconds", "When a certificate expires.", expiries)
    )


def _gauge(name: str, meaning: str, samples: Iterable[tuple[dict[str, str], float]]) -> str:
    name = f"secmig_check_{name}"
    # The collector rejects a whole file that has one series twice.
    series = {f"{name}{_labels(labels)}": value for labels, value in samples}
    lines = "".join(f"{key} {value:.0f}\n" for key, value in series.items())
    return f"# HELP {name} {meaning}\n# TYPE {name} gauge\n{lines}"


def _labels(labels: dict[str, str]) -> str:
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"'})
    pairs = ",".join(f'{name}="{value.translate(escapes)}"' for name, value in labels.items())
    return f"{{{pairs}}}" if pairs else ""
