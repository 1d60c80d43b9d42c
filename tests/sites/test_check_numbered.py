"""`secmig check` on the numbered certificates that QEMU loads from 10.2 on."""

import pytest

from tests.sites import images
from tests.sites.fleet import PKI, sound_fleet
from tests.sites.planted import HOST, UNTRUSTED

pytestmark = pytest.mark.lab

NUMBER = (
    'for file in *-key.pem server-cert.pem client-cert.pem; do mv $file "${file%.pem}-0.pem"; done'
)


@pytest.mark.parametrize(
    ("root", "with_an_expired_one", "with_only_numbered"),
    [
        pytest.param(images.HOST_ROOT, {}, UNTRUSTED, id="10.0", marks=pytest.mark.full),
        pytest.param(images.SID_ROOT, UNTRUSTED, {}, id="sid", marks=pytest.mark.site),
    ],
)
def test_numbered_files_count_where_qemu_loads_them(
    tmp_path, root, with_an_expired_one, with_only_numbered
):
    with sound_fleet(tmp_path, root=root) as fleet:
        pem, key = fleet.issuer.issue(*fleet.names(HOST), days=-1)
        fleet.write(HOST, {f"{PKI}/server-cert-0.pem": pem, f"{PKI}/server-key-0.pem": key}, "600")
        assert fleet.check().faults(HOST) == with_an_expired_one
        fleet.sh(HOST, f"cd {PKI}; {NUMBER}")
        assert fleet.check().faults(HOST) == with_only_numbered
