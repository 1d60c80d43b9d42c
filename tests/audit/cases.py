"""The right verdict for each staged move, with the first defect that keeps it from passing."""

from pathlib import Path

from pydantic import TypeAdapter

from secmig.audit.observation import AuditObservation

OBSERVATIONS = Path(__file__).parents[1] / "fixtures" / "observations"
AS_JSON = TypeAdapter(AuditObservation)
CASES = {
    "a_move_in_tls": ("encrypted", None),
    "a_move_in_ssh": ("encrypted", None),
    "a_move_through_a_jump_host": ("encrypted", None),
    "a_move_compressed_with_zlib": ("plaintext", "MARKERS"),
    "a_copy_and_no_move": ("unknown", "STAYED"),
    "another_vms_move": ("unknown", "STAYED"),
    "an_aborted_move": ("unknown", "STAYED"),
    "a_move_to_a_third_host_in_tls": ("unknown", "NOT_LOCATED"),
    "a_move_to_a_third_host_in_the_clear": ("plaintext", "MARKERS"),
    "a_copy_and_a_queued_plain_move": ("plaintext", "MARKERS"),
    "a_small_plain_disk_beside_tls": ("unknown", "UNRECOGNIZED"),
    "memory_in_the_clear_on_another_card": ("plaintext", "MARKERS"),
    "anonymous_tls": ("weak", "WEAK"),
    "a_small_block_cipher": ("weak", "WEAK"),
    "a_sender_with_no_certificate": ("weak", "WEAK"),
    "a_move_beside_older_replication": ("encrypted", None),
    "a_move_beside_fresh_tls_connections": ("encrypted", None),
    "a_move_beside_another_vms_plain_move": ("encrypted", None),
    "another_vms_plain_move_and_then_ours": ("encrypted", None),
    "a_cancelled_plain_move_and_then_tls": ("unknown", "UNATTRIBUTED"),
    "a_move_beside_containers_on_an_overlay": ("encrypted", None),
    "a_drain_with_channels_and_post_copy": ("encrypted", None),
    "a_move_in_an_older_tunnel": ("unknown", "TOO_LITTLE"),
    "a_failure_that_prints_a_token": ("unknown", "COMMAND_FAILED"),
    "a_changed_file_in_memory": ("unknown", "FILE_CHANGED"),
    "a_file_that_cannot_be_read": ("unknown", "FILE_UNREAD"),
    "a_capture_that_is_killed": ("unknown", "CAPTURE_BROKE"),
    "a_broken_connection_to_the_vm": ("encrypted", None),
    "a_disk_in_tls": ("encrypted", None),
    "a_disk_whose_mirror_was_running_in_the_clear": ("plaintext", "MARKERS"),
    "a_disk_copied_to_a_storage_server": ("plaintext", "MARKERS"),
    "a_changed_file_on_the_disk": ("unknown", "FILE_CHANGED"),
    "plain_shared_storage": ("encrypted", None),
    "plain_shared_storage_with_disk": ("plaintext", "MARKERS"),
    "a_routed_network": ("encrypted", None),
    "an_overlay_network": ("encrypted", None),
    "a_broken_mac": ("weak", "WEAK"),
    "a_controller_that_speaks_to_libvirt_in_the_clear": ("unknown", "CONTROL_IN_CLEAR"),
    "a_move_beside_a_health_check": ("encrypted", None),
    "a_small_plain_disk_to_a_port_that_is_polled": ("unknown", "UNRECOGNIZED"),
    "a_move_beside_an_https_backup": ("encrypted", None),
    "a_move_beside_an_https_backup_that_starts_with_it": ("unknown", "WEAK_BESIDE"),
    "a_dump_in_base64_to_a_third_host": ("plaintext", "MARKERS"),
    "a_copy_in_anonymous_tls_to_a_third_host": ("unknown", "WEAK_BESIDE"),
}
#: The cases whose observations are stored.
RECORDED = sorted(path.stem for path in OBSERVATIONS.glob("*.json"))


def outcome(judgement):
    kinds = [defect.kind.name for defect in judgement.defects]
    return judgement.verdict, next(iter(kinds), None)


def observed(name):
    return AS_JSON.validate_json((OBSERVATIONS / f"{name}.json").read_bytes())
