"""Decides what a trial's record proves. Each proof passes, fails or is unknown."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum

from secmig.records import columns
from secmig.records.factors import Scalar
from secmig.records.trial import Outcome
from secmig.records.tunnel import tunnel_name
from secmig.records.units import show_size

Row = Mapping[str, Scalar]

WIRE, WRONG_KEY, CIPHER, MEMORY, RESULT = "wire", "wrong key", "cipher", "memory", "result"
DISK_WIRE, DISK_CIPHER, DISK, WRITES = "disk wire", "disk cipher", "disk", "writes"
#: A study gives up these proofs with `audit = false`.
AUDITED = (WIRE, WRONG_KEY, DISK_WIRE)
#: This column names the proofs which failed in attempts that `--retry` has replaced.
EARLIER = "earlier_failed_proofs"


class State(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Proof:
    name: str
    state: State
    #: This says what was found, or why nothing was.
    detail: str


def proofs(row: Row) -> list[Proof]:
    """Returns the proofs that apply to an exported row. A missing column counts as null."""
    earlier = [
        Proof(name, State.FAILED, f"the {name} proof failed in an earlier attempt at this trial")
        for name in str(row.get(EARLIER) or "").split(", ")
        if name
    ]
    if row.get("outcome") == Outcome.UNSUPPORTED:
        return earlier
    own_columns = _RESULT_NAMES.get(str(row.get("kind")), ())
    judged = (
        judge(row)
        for column, judge in _JUDGES.items()
        if column in own_columns or row.get(column) is not None
    )
    latest = {proof.name: proof for proof in judged if proof}
    failed = {name: proof for name, proof in latest.items() if proof.state is State.FAILED}
    return list((latest | {proof.name: proof for proof in earlier} | failed).values())


def disk_tunnel(row: Row) -> Scalar:
    """Returns the tunnel of the disk's stream, or None if no disk moves."""
    return {"same": row.get("tunnel"), "none": "none"}.get(str(row.get("disk_tunnel")))


def hides_disk(row: Row) -> bool:
    """Tells whether a disk crosses encrypted. QEMU's mirror decrypts `qemu-luks` as it reads."""
    return tunnel_name(disk_tunnel(row)).encrypts or row.get("storage") == "dm-crypt"


def _wire(row: Row) -> Proof | None:
    """Judges the memory stream. A path without a cipher is the control, and must show plaintext.

    The user's own program promises nothing, so it passes once the audit has decided either way.
    """
    seen, tunnel = row.get("plaintext_seen"), tunnel_name(row.get("tunnel"))
    if not tunnel.transport:
        return None
    if seen is None:
        return _unknown(WIRE, row, "the wire was not audited", "audit_reason")
    if tunnel.is_users:
        sighting = "the command sent memory in the clear" if seen else "no plaintext showed"
        return Proof(WIRE, State.PASSED, f"{sighting}{_within(row, 'audit_bytes')}")
    if tunnel.encrypts:
        if seen:
            return Proof(WIRE, State.FAILED, "the guest's memory crossed the wire in the clear")
        return Proof(WIRE, State.PASSED, f"no plaintext showed{_within(row, 'audit_bytes')}")
    if seen:
        detail = f"plaintext showed{_within(row, 'audit_bytes')}, as it should without a cipher"
        return Proof(WIRE, State.PASSED, detail)
    return Proof(WIRE, State.FAILED, "the audit missed plaintext that it should see")


def _disk_wire(row: Row) -> Proof | None:
    seen, inspected = row.get("disk_plaintext_seen"), _within(row, "disk_audit_bytes")
    if disk_tunnel(row) is None:
        return None
    if seen is None:
        return _unknown(DISK_WIRE, row, "the disk's stream was not audited", "audit_reason")
    if tunnel_name(disk_tunnel(row)).is_users and not hides_disk(row):
        sighting = "the disk crossed in the clear" if seen else "no plaintext of the disk showed"
        return Proof(DISK_WIRE, State.PASSED, f"{sighting}{inspected}")
    if hides_disk(row):
        if seen:
            return Proof(DISK_WIRE, State.FAILED, "the guest's disk crossed the wire in the clear")
        return Proof(DISK_WIRE, State.PASSED, f"no plaintext of the disk showed{inspected}")
    if seen:
        detail = f"the disk's plaintext showed{inspected}, as it should without a cipher"
        return Proof(DISK_WIRE, State.PASSED, detail)
    return Proof(
        DISK_WIRE, State.FAILED, "the audit missed plaintext of the disk that it should see"
    )


def _wrong_key(row: Row) -> Proof | None:
    refused = row.get("stranger_refused")
    if refused is None:
        if not tunnel_name(row.get("tunnel")).has_keys:
            return None
        silence = "no attempt with a wrong key gave a clear answer"
        return _unknown(WRONG_KEY, row, silence, "wrong_key_reason", "audit_reason")
    if refused:
        return Proof(WRONG_KEY, State.PASSED, "the tunnel refused a client with the wrong key")
    return Proof(WRONG_KEY, State.FAILED, "the tunnel let in a client with the wrong key")


def _cipher(row: Row) -> Proof | None:
    return _negotiated(CIPHER, row, "the tunnel", row.get("tunnel"), row.get("cipher_seen"))


def _disk_cipher(row: Row) -> Proof | None:
    seen = row.get("disk_tunnel_cipher_seen")
    return _negotiated(DISK_CIPHER, row, "the disk's tunnel", disk_tunnel(row), seen)


def _negotiated(name: str, row: Row, what: str, tunnel: Scalar, seen: Scalar) -> Proof | None:
    if not (wanted := tunnel_name(tunnel).cipher):
        return None
    if not seen:
        return _unknown(name, row, "the cipher was not read from the connection")
    if seen == wanted or (wanted == "default" and seen != "null"):
        return Proof(name, State.PASSED, f"{what} negotiated {seen}")
    wanted = "a cipher" if wanted == "default" else wanted
    return Proof(name, State.FAILED, f"{what} negotiated {seen}, not {wanted}")


def _memory(row: Row) -> Proof | None:
    verified, own_reason = row.get("memory_verified"), row.get("memory_reason")
    if verified:
        checked = _within(row, "memory_checked_bytes")
        return Proof(MEMORY, State.PASSED, f"no page of the guest's memory was wrong{checked}")
    if verified is None:
        if row.get("outcome") in (Outcome.NOT_CONVERGED, Outcome.TIMED_OUT):
            return None
        return _unknown(MEMORY, row, "the guest's memory was not checked", "memory_reason")
    reason = str(own_reason or row.get("reason") or "the guest's memory failed its check")
    return Proof(MEMORY, State.FAILED, reason)


def _disk(row: Row) -> Proof | None:
    if (verified := row.get("disk_verified")) is None:
        stopped = row.get("outcome") in (Outcome.NOT_CONVERGED, Outcome.TIMED_OUT)
        if stopped or disk_tunnel(row) is None:
            return None
        return _unknown(DISK, row, "the guest's disk was not checked", "disk_reason")
    if verified:
        checked = _within(row, "disk_checked_bytes")
        return Proof(DISK, State.PASSED, f"no block of the guest's disk was wrong{checked}")
    return Proof(DISK, State.FAILED, str(row.get("disk_reason") or "the disk failed its check"))


def _writes(row: Row) -> Proof | None:
    lost, made = row.get("writes_lost"), row.get("writes_acknowledged")
    of_all = f"of {made} acknowledged writes" if made else "of the acknowledged writes"
    if lost:
        return Proof(WRITES, State.FAILED, f"the service lost {lost} {of_all}")
    if lost is not None and made != 0:
        return Proof(WRITES, State.PASSED, f"the service lost none {of_all}")
    if row.get("request_rate_per_s") is None and made is None:
        return None
    why = "no write was acknowledged" if made == 0 else "the service's writes were not looked for"
    return _unknown(WRITES, row, why, "writes_reason")


def _result(row: Row) -> Proof:
    if (verified := row.get("verified")) is None:
        return _unknown(RESULT, row, "the benchmark's result was not checked")
    if verified:
        return Proof(RESULT, State.PASSED, "the benchmark's check of its own result passed")
    return Proof(RESULT, State.FAILED, "the benchmark's check of its own result failed")


def _unknown(name: str, row: Row, otherwise: str, *reason_columns: str) -> Proof:
    if row.get("outcome") == Outcome.FAILED:
        otherwise = "the trial failed before this was checked"
    reasons = (str(row[column]) for column in reason_columns if row.get(column))
    return Proof(name, State.UNKNOWN, next(reasons, otherwise))


def _within(row: Row, column: str) -> str:
    size = row.get(column)
    return f" in {show_size(size)}" if isinstance(size, int | float) else ""


#: Each proof is listed under the column that holds its evidence.
_JUDGES: dict[str, Callable[[Row], Proof | None]] = {
    "plaintext_seen": _wire,
    "stranger_refused": _wrong_key,
    "cipher_seen": _cipher,
    "memory_verified": _memory,
    "disk_plaintext_seen": _disk_wire,
    "disk_tunnel_cipher_seen": _disk_cipher,
    "disk_verified": _disk,
    "writes_lost": _writes,
    "verified": _result,
}
_RESULT_NAMES = {kind: {column.name for column in columns.results(kind)} for kind in columns.KINDS}
