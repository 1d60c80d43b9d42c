"""Asks a host's own GnuTLS what it can negotiate, and which certificates it accepts."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from secmig.hosts.templates import source
from secmig.platforms.reading.host import HostReader, UnreadableError
from secmig.platforms.reading.settings import ChainVerdict, TlsSide
from secmig.records.check import CipherOffer

_VERDICTS = TypeAdapter(list[ChainVerdict])


class GnutlsPriority(BaseModel):
    """What a priority string allows. One that GnuTLS rejects has no suites."""

    version: str
    #: The system's policy file, which a program reads when it starts. Empty if there is none.
    policy: str
    priority: str
    protocols: list[str] = []
    groups: list[str] = []
    #: The key exchange and the cipher of each suite.
    suites: list[tuple[str, str]] = []

    def offer(self, program: str) -> CipherOffer:
        # A program with certificates cannot negotiate the anonymous, PSK or SRP suites.
        suites = [suite for suite in self.suites if not re.search("ANON|PSK|SRP", suite[0])]
        ciphers = (re.sub(r"-(\d+)-", r"\1-", cipher.lower()) for _, cipher in suites)
        exchanges = [group.lower().replace("-", "") for group in self.groups]
        if any(exchange == "RSA" for exchange, _ in suites):
            exchanges.append("rsa")
        return CipherOffer(
            use=program,
            library=f"GnuTLS {self.version}",
            versions=[f"{name[:3]} {name[3:]}" for name in self.protocols if name[:4] != "DTLS"],
            ciphers=list(dict.fromkeys(ciphers)),
            key_exchanges=exchanges,
        )


def expand(host: HostReader, program: str, priority: str | None) -> GnutlsPriority:
    return GnutlsPriority.model_validate_json(_ask(host, "offer", program, priority))


def verify(
    host: HostReader, side: TlsSide, chains: Sequence[str], name: str
) -> dict[str, ChainVerdict]:
    """Verifies chains against one side's authorities, and looks for `name` in each."""
    answer = _ask(host, "verify", side.authorities or "", side.revocations or "", chains, name)
    return dict(zip(chains, _VERDICTS.validate_json(answer), strict=True))


def _ask(host: HostReader, question: str, *parameters: object) -> str:
    program = source(Path(__file__).with_name("gnutls_probe.py"))
    reply = host.ask("python3", "-ISBc", program, question, text=json.dumps(parameters))
    if reply.status:
        raise UnreadableError("no-gnutls", error=reply.error.rpartition("\n")[2])
    return reply.output
