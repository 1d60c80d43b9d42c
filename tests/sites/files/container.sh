# Run WORK in a network namespace with ADDRESS, which a VXLAN tunnel joins to the host PEER.
set -e
peer=$1 address=$2 work=$3
ip link add vx42 type vxlan id 42 remote "$peer" dstport 4789
exec unshare --net sh -ec '
    nsenter --net=/proc/1/ns/net ip link set vx42 netns $$
    ip address add "$0/24" dev vx42
    ip link set vx42 up
    exec sh -c "$1"' "$address" "$work"
