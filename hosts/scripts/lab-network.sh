# Put a host's address on a bridge over its link, so that its guests can share that link.
set -e
address=$1 mac=$2
for scope in all default; do
    setting=/proc/sys/net/ipv6/conf/$scope/disable_ipv6
    [ ! -e "$setting" ] || echo 1 >"$setting"
done
# Debian 13's limit. From Linux 6.16 on it is 32 MiB, in which a plain connection goes on receiving
# while its reader is busy, as SSH's window does not allow. That would count as the cipher's cost.
echo 4096 131072 6291456 >/proc/sys/net/ipv4/tcp_rmem
ip link set lo up
ip link add br0 address "$mac" type bridge
ip link set eth0 master br0 up
[ -z "$address" ] || ip address add "$address" dev br0
ip link set br0 up
