"""Declares the results of a request/response service. Each time is the mean over the clients."""

from secmig.records.columns import common
from secmig.records.columns.column import metric

RESULTS = (
    metric("key_generation_ms", "The time in which a client generates its RSA pair."),
    metric("encryption_ms", "The time in which a client encrypts its credentials."),
    metric("signature_ms", "The time in which a client signs its credentials."),
    metric("decryption_ms", "The time in which the server decrypts a client's credentials."),
    metric(
        "key_reconstruction_ms",
        "The time in which the server rebuilds a client's public key from DER.",
    ),
    metric(
        "signature_verification_ms", "The time in which the server verifies a client's signature."
    ),
    metric("rt1_ms", "From sending a request until the server has it.", heading="RT1"),
    metric(
        "rt2_ms", "From sending a request until the server has sealed its reply.", heading="RT2"
    ),
    metric(
        "rt3_ms",
        "From sending a request until the client has the reply, still sealed.",
        heading="RT3",
    ),
    metric("overall_ms", "All of one client's work, until its last reply is checked."),
    common.VERIFIED,
    common.LIBRARY_VERSION,
    *common.IN_GUEST,
)
