"""The text of an audit's verdict: its reason, and what to do about it."""

from secmig.audit.capture.traffic import Stream
from secmig.audit.observation import AuditObservation
from secmig.audit.verdict import Defect, Judgement, SeenDefect
from secmig.records.display.text import listing
from secmig.records.policy import MEANINGS
from secmig.records.units import show_size

MOST_REASONS = 4
_ENCRYPT = "encrypt each of these streams, or the network that carries them"
_INSPECT = "look at the VM, which may not have survived the move"
_STRENGTHEN = "use AES-GCM in SSH or in TLS 1.2 or later, with a certificate or key at both ends"
_REASON_AND_FIX = {
    Defect.MARKERS: ("{stream} showed {markers}", _ENCRYPT),
    Defect.STORAGE_MARKERS: (
        "{stream} showed {markers} as the VM wrote them, before the command",
        "encrypt the traffic of the VM's storage and of its replication",
    ),
    Defect.NO_CIPHER: ("{stream} is not encrypted", _ENCRYPT),
    Defect.COMMAND_FAILED: ("the command {ending}", "make the command work by itself first"),
    Defect.STAYED: (
        "the VM is still on the source",
        "check that the command moves this VM; if the move starts late, raise --wait",
    ),
    Defect.NOT_LOCATED: (
        "the VM showed on neither host afterwards",
        "find the VM, and make the command move it to the destination that you name",
    ),
    Defect.CAPTURE_BROKE: ("a capture broke off", "run the audit again"),
    Defect.PACKETS_LOST: (
        "the captures missed packets, which could hide a stream",
        "cap the migration's bandwidth, or audit while the hosts are quieter",
    ),
    Defect.TOO_LITTLE: (
        "the connections that began with the move carried {sent}, too little for the {least} "
        "that had to cross",
        "close any tunnel or shared SSH connection that the move used, so that its handshake is "
        "seen; a move by RDMA cannot be captured",
    ),
    Defect.CONTROL_IN_CLEAR: (
        "libvirt's control connection between {ends} had neither TLS nor SSH",
        "connect to libvirt by qemu+ssh:// or qemu+tls://, in place of qemu+tcp://",
    ),
    Defect.UNRECOGNIZED: (
        "{stream} began with the move, and is not recognized as encrypted",
        "if the command uses that port, encrypt it; if another service does, audit again while "
        "that service is in use, and its usual traffic is set aside",
    ),
    Defect.UNATTRIBUTED: (
        "{stream} carried part of a VM in the clear, which may have been this one",
        "find out whose move that was, and audit again while no other VM moves",
    ),
    Defect.CIPHER_UNSEEN: (
        "{stream} does not show its cipher, so the policy cannot be applied",
        "take the cipher from the tunnel's own settings",
    ),
    Defect.WEAK_BESIDE: (
        "{stream} may have carried part of this VM, and is weak, since {weakness}",
        f"find out what uses that port; if it is the command, {_STRENGTHEN}",
    ),
    Defect.FILE_CHANGED: ("the file planted in the VM's {place} has changed", _INSPECT),
    Defect.FILE_UNREAD: ("the file planted in the VM's {place} could not be read", _INSPECT),
    Defect.WEAK: ("{stream} is weak, since {weakness}", _STRENGTHEN),
}


def reason(judgement: Judgement, observation: AuditObservation) -> str:
    """Explains the verdict: the defects that decide it, or how the migration was encrypted."""
    if not judgement.defects:
        ways = dict.fromkeys(map(_encryption, judgement.judged))
        indirect = [
            stream for stream in judgement.judged if stream.outgoing and not stream.between_hosts
        ]
        relays = {stream.sender for stream in indirect}
        relays &= {stream.receiver for stream in indirect}
        unseen = "".join(f"; it passed through {relay}, which was not watched" for relay in relays)
        sent = show_size(judgement.sent_bytes)
        return f"{sent} crossed in {' and '.join(ways)}, with no marker{unseen}"
    deciding = [defect for defect in judgement.defects if defect.kind.verdict is judgement.verdict]
    if judgement.kinds & {Defect.STAYED, Defect.NOT_LOCATED}:
        deciding = [defect for defect in deciding if defect.kind is not Defect.TOO_LITTLE]
    reasons = (sentence(defect, judgement, observation) for defect in deciding)
    return listing(reasons, MOST_REASONS, "; ")


def fix(judgement: Judgement) -> str | None:
    return _REASON_AND_FIX[judgement.defects[0].kind][1] if judgement.defects else None


def sentence(defect: SeenDefect, judgement: Judgement, observation: AuditObservation) -> str:
    stream, status = defect.stream, observation.exit_status
    markers = (stream.markers or stream.earlier_markers) if stream else {}
    return _REASON_AND_FIX[defect.kind][0].format(
        stream=stream and _name(stream),
        ends=stream and " and ".join(sorted((stream.sender, stream.receiver))),
        markers=" and ".join(f"{markers[place]:,} {place} markers" for place in sorted(markers)),
        ending="had not returned by the deadline, and was ended"
        if status is None
        else f"exited with status {status}",
        sent=show_size(judgement.sent_bytes),
        least=show_size(sum(observation.least_bytes.values())),
        place=defect.place,
        weakness=defect.weakness and MEANINGS[defect.weakness],
    )


def _name(stream: Stream) -> str:
    port = f" on port {stream.port}" if stream.port else ""
    return f"the {stream.protocol} stream{port} to {stream.receiver or 'an unknown address'}"


def _encryption(stream: Stream) -> str:
    return f"{stream.version or stream.protocol} ({stream.cipher or 'its cipher does not show'})"
