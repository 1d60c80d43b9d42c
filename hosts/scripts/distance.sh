# Put netem on what a host itself sends, or with one argument take it off. Its guests' frames
# cross the bridge without meeting it. SAVED keeps the usual sizes of TCP's buffers.
set -e
saved=$1 netem=$2 segments=${3:-65535} buffer=${4:-0}
tc qdisc delete dev br0 root 2>/dev/null || true
[ -z "$netem" ] || tc qdisc add dev br0 root netem limit 1000000 $netem
# netem drops an offloaded segment whole, where a link would lose single packets.
ip link set br0 gso_max_segs "$segments"
# On a long link the usual buffers would hold every tunnel to the same low rate.
for way in rmem wmem; do
    [ -e "$saved.$way" ] || cat "/proc/sys/net/ipv4/tcp_$way" >"$saved.$way"
    read -r least usual most <"$saved.$way"
    echo "$least $usual $((buffer > most ? buffer : most))" >"/proc/sys/net/ipv4/tcp_$way"
done
