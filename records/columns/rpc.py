"""Declares the results of a request/response service. Each time is the mean over the clients."""

from secmig.records.columns import common
from secmig.records.columns.column import Better, metric

RESULTS = (
    metric(
        "key_generation_ms",
        "ms",
        Better.LOWER,
        "Key generation",
        "The time in which a client generates its RSA pair.",
    ),
    metric(
        "encryption_ms",
        "ms",
        Better.LOWER,
        "Encryption",
        "The time in which a client encrypts its credentials.",
    ),
    metric(
        "signature_ms",
        "ms",
        Better.LOWER,
        "Signature",
        "The time in which a client signs its credentials.",
    ),
    metric(
        "decryption_ms",
        "ms",
        Better.LOWER,
        "Decryption",
        "The time in which the server decrypts a client's credentials.",
    ),
    metric(
        "key_reconstruction_ms",
        "ms",
        Better.LOWER,
        "Key reconstruction",
        "The time in which the server rebuilds a client's public key from DER.",
    ),
    metric(
        "signature_verification_ms",
        "ms",
        Better.LOWER,
        "Signature verification",
        "The time in which the server verifies a client's signature.",
    ),
    metric("rt1_ms", "ms", Better.LOWER, "RT1", "From sending a request until the server has it."),
    metric(
        "rt2_ms",
        "ms",
        Better.LOWER,
        "RT2",
        "From sending a request until the server has sealed its reply.",
    ),
    metric(
        "rt3_ms",
        "ms",
        Better.LOWER,
        "RT3",
        "From sending a request until the client has the reply, still sealed.",
    ),
    metric(
        "overall_ms",
        "ms",
        Better.LOWER,
        "Overall",
        "All of one client's work, until its last reply is checked.",
    ),
    common.VERIFIED,
    common.LIBRARY_VERSION,
    *common.IN_GUEST,
)
