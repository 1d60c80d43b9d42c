# Give the VM a bridge of its own, br1, that is routed or joined by VXLAN. PEERS are the other hosts.
set -e
kind=$1 vm=$2
shift 2
if [ "$kind" = none ]; then
    ip route delete "$vm" || true
    ip link delete vx0 || true
    exec ip link delete br1
fi
ip link add br1 up type bridge
case $kind in
routed-client) ip route add "$vm" via "$1" ;;
routed-host)
    ip link set br1 address 02:00:00:00:01:01
    ip route add "$vm" dev br1
    echo 1 >/proc/sys/net/ipv4/ip_forward
    echo 1 >/proc/sys/net/ipv4/conf/br1/proxy_arp
    ;;
overlay-*)
    ip link add vx0 mtu 1500 master br1 up type vxlan id 1 dstport 4789 df unset
    for peer; do bridge fdb append 00:00:00:00:00:00 dev vx0 dst "$peer"; done
    if [ "$kind" = overlay-client ]; then
        ip address add 198.18.0.212/32 dev br1
        ip route add "$vm" dev br1 src 198.18.0.212
    fi
    ;;
esac
