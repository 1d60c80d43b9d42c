# Put a host's address on a bridge over its link, so that its guests can share that link.
set -e
address=$1 mac=$2
for scope in all default; do
    setting=/proc/sys/net/ipv6/conf/$scope/disable_ipv6
    [ ! -e "$setting" ] || echo 1 >"$setting"
done
ip link set lo up
ip link add br0 address "$mac" type bridge
ip link set eth0 master br0 up
[ -z "$address" ] || ip address add "$address" dev br0
ip link set br0 up
