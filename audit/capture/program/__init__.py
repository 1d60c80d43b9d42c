"""The capture itself, which a host's own Python (3.9 or later) runs.

It imports only the standard library and dpkt's TLS modules. Payload stays in its memory: it
prints counts, and the names of what a handshake negotiated.
"""
