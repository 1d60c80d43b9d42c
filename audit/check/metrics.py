"""Writes a check's metrics, for the textfile collector of Prometheus's node exporter."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from secmig.records.check import HostCheck, Rule, RuleFinding, RuleStatus
from secmig.records.files import store


def write(path: Path, hosts: Sequence[HostCheck], started: datetime) -> None:
    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(name, meaning, labels, namespace="secmig_check", registry=registry)

    gauge("timestamp_seconds", "When the check began.").set(started.timestamp())
    statuses = gauge("status", "1 for the status of a rule on a host.", "host", "rule", "status")
    expiries = gauge(
        "certificate_expiry_timestamp_seconds",
        "When the certificate expires.",
        "host",
        "path",
        "sha256",
    )
    for host in hosts:
        for finding in host.findings:
            for status in RuleStatus:
                statuses.labels(host.host, finding.rule, status).set(status is finding.status)
        for entry in host.certificates:
            expiries.labels(host.host, entry.path, entry.sha256).set(entry.not_after.timestamp())
    store(path, generate_latest(registry))


def unchecked(host: str) -> HostCheck:
    """Returns a host with every rule unknown, for a check that did not finish."""
    rules = [
        RuleFinding(rule=rule, status=RuleStatus.UNKNOWN, detail="", fix=None) for rule in Rule
    ]
    return HostCheck(host=host, platform=None, observations=rules, certificates=[], ciphers=[])
