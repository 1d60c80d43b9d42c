"""Layouts of node2's certificates and permissions, drawn from a seed. Many allow no migration."""

import ipaddress
import random
import ssl
from dataclasses import dataclass

from cryptography import x509

from tests.sites.fleet import CLIENT, PKI, QEMU_CONF, SERVER, Issuer

HOST = "node2"
DH_FOR_ROOT = (
    "umask 077; openssl genpkey -genparam -algorithm DH -pkeyopt group:ffdhe2048 >dh-params.pem"
)
HARMLESS = {
    "intermediate": ["none", "in the bundle", "in both"],
    "bundle": ["usual", "one more", "CRLF"],
    "leaf": ["usual", "with its key"],
    "access": [
        "true",
        "chown root:kvm *-key.pem; chmod 640 *-key.pem",
        "chown root:libvirt-qemu .; chmod 750 .",
        "mv {role}-cert.pem real.pem; ln -s real.pem {role}-cert.pem",
    ],
}
#: Whether a migration survives one of these can depend on the role, or on QEMU's version.
DOUBTFUL = [
    *(("intermediate", place) for place in ("after the leaf", "missing", "limited")),
    *(("bundle", kind) for kind in ("an expired one", "twenty first", "another root")),
    *(("leaf", kind) for kind in ("expired", "not valid yet", "for the other role", "DER")),
    *(("leaf", kind) for kind in ("another name", "unknown extension", "another key")),
    ("access", "chown root {role}-key.pem"),
    ("access", "chown root ca-cert.pem; chmod 600 ca-cert.pem"),
    ("access", "chown root .; chmod 700 ."),
    ("access", "mkdir ../keys; mv *-key.pem ../keys; ln -s ../keys/* .; chmod 700 ../keys"),
    ("access", DH_FOR_ROOT),
]
_UNKNOWN = x509.UnrecognizedExtension(x509.ObjectIdentifier("1.3.6.1.4.1.32473.1"), b"\x05\x00")
_ELSEWHERE = x509.NameConstraints([x509.IPAddress(ipaddress.ip_network("192.0.2.0/24"))], None)


@dataclass(frozen=True)
class Layout:
    intermediate: str = "none"
    bundle: str = "usual"
    leaf: str = "usual"
    access: str = "true"
    #: The role whose files `leaf` and `access` change.
    role: str = "server"

    @classmethod
    def drawn(cls, seed):
        """Two seeds in three get one doubtful part, so that no fault hides another."""
        draw = random.Random(seed)
        parts = {part: draw.choice(choices) for part, choices in HARMLESS.items()}
        if seed % 3:
            part, choice = DOUBTFUL[(seed - seed // 3) % len(DOUBTFUL)]
            parts[part] = choice
        return cls(role=draw.choice(["server", "client"]), **parts)

    def __call__(self, fleet):
        """Plants the layout, with QEMU under the package's own account."""
        root = issuer = fleet.issuer
        if self.intermediate != "none":
            limits = [_ELSEWHERE] if self.intermediate == "limited" else []
            issuer = Issuer("hosts", root, more=limits)
        in_bundle = self.intermediate in ("in the bundle", "in both", "limited")
        after_leaf = issuer.pem if self.intermediate in ("after the leaf", "in both") else ""
        bundle = root.pem + issuer.pem if in_bundle else root.pem
        fleet.write("node1", {f"{PKI}/ca-cert.pem": bundle})
        fleet.write(HOST, {f"{PKI}/ca-cert.pem": self._bundle(bundle)})
        for role in ("server", "client"):
            pem, key = self._leaf(fleet, issuer, self.leaf if role == self.role else "usual")
            fleet.write(HOST, {f"{PKI}/{role}-key.pem": key}, "600")
            mode = "600" if key in pem else "644"
            fleet.write(HOST, {f"{PKI}/{role}-cert.pem": pem + after_leaf}, mode)
            if self.leaf == "DER" and role == self.role:
                path = f"{PKI}/{role}-cert.pem"
                fleet.site.hosts[HOST].feed(["dd", f"of={path}"], ssl.PEM_cert_to_DER_cert(pem))
        fleet.sh(HOST, f"sed -i -E '/^(user|group) =/d' {QEMU_CONF}; chown -R libvirt-qemu {PKI}")
        fleet.sh(HOST, f"cd {PKI}; {self.access.format(role=self.role)}")
        fleet.restart(HOST)

    def _bundle(self, usual):
        return {
            "usual": usual,
            "an expired one": usual + Issuer("retired", days=-1).pem,
            "twenty first": "".join(Issuer(f"other {n}").pem for n in range(20)) + usual,
            "one more": Issuer("next").pem + usual,
            "CRLF": f"The site's authorities\n{usual}".replace("\n", "\r\n"),
            "another root": Issuer().pem,
        }[self.bundle]

    def _leaf(self, fleet, issuer, kind):
        options = {
            "expired": {"days": -1},
            "not valid yet": {"days": 4002},
            "for the other role": {"uses": [CLIENT if self.role == "server" else SERVER]},
            "unknown extension": {"more": [_UNKNOWN]},
        }
        names = ["192.0.2.9"] if kind == "another name" else fleet.names(HOST)
        pem, key = issuer.issue(*names, **options.get(kind, {}))
        if kind == "another key":
            key = issuer.issue(*names)[1]
        return (pem + key if kind == "with its key" else pem), key
