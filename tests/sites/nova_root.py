"""Debian 13's Nova and what it needs. It is large and slow to build, so only its tests build it."""

from secmig.hosts.images.roots import debian_root

_OPENSTACK = (
    "nova-compute-qemu nova-conductor nova-scheduler python3-keystone python3-glance "
    "python3-placement python3-openstackclient rabbitmq-server mariadb-server python3-pymysql "
    "uwsgi-core uwsgi-plugin-python3 libvirt-daemon-system libvirt-clients qemu-system-x86 "
    "qemu-utils"
)
# OpenStack's package scripts can register with a cloud, so they run with no network.
_HOOKS = (
    f"APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get install -y --download-only {_OPENSTACK}",
    'unshare --net --uts chroot "$1" sh -ec \'hostname localhost; ip link set lo up; '
    "apt-get install -y --no-download --no-install-recommends "
    f"-o Dpkg::Options::=--force-unsafe-io {_OPENSTACK}'",
)
NOVA_ROOT = debian_root(
    "site-nova",
    "apt netbase openssh-server openssh-client python3 iproute2 socat tini procps openssl mount "
    "sudo e2fsprogs",
    hooks=_HOOKS,
)
