# Print what a host is, one `key=value` a line. With an argument, which is its QEMU or
# empty, print its programs' versions too.
echo "cpu=$(sed -n 's/^model name[^:]*: //p' /proc/cpuinfo | head -n 1)"
echo "cores=$(nproc)"
echo "memory_kib=$(sed -n 's/^MemTotal: *\([0-9]*\).*/\1/p' /proc/meminfo)"
echo "kernel=$(uname -r)"
[ $# -gt 0 ] || exit 0
version() {
    name=$1
    shift
    command -v "$1" >/dev/null || return 0
    echo "version.$name=$("$@" 2>&1 | grep -Eo '[0-9]+\.[0-9]+[0-9a-z.]*' | head -n 1)"
}
version qemu "$1" --version
version openssh ssh -V
version stunnel stunnel -version
version socat socat -V
version openssl openssl version
version gnutls gnutls-cli --version
version libvirt libvirtd --version
version python python3 --version
[ ! -d /sys/hypervisor/version ] ||
    echo "version.xen=$(cat /sys/hypervisor/version/major).$(cat /sys/hypervisor/version/minor)"
