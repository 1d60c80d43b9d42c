# Become the init of a lab host: a throwaway overlay on ROOT, in namespaces that unshare made.
# BUILD is empty, or the root in which another QEMU runs: a Debian release's, or this machine's.
set -e
root=$1 build=$2 cache=$3 images=$4 folder=$5 store=$6 name=$7
shift 7

layers=$folder/layers
mkdir "$layers"
mount -t tmpfs layers "$layers"
cd "$layers"
overlay() {
    mkdir "$1.lower" "$1.upper" "$1.work" "$1"
    mount --bind "$2" "$1.lower"
    mount -t overlay "$1" -o "lowerdir=$1.lower,upperdir=$1.upper,workdir=$1.work" "$1"
}
overlay merged "$root"
if [ -n "$build" ] && [ "$build" != / ]; then
    overlay release "$build"
    build=$layers/release
fi
cd merged
if [ -n "$build" ]; then
    mkdir build
    mount --rbind "$build" build
fi

mount -t proc proc proc
mount -t sysfs -o ro sys sys
mount -t tmpfs -o mode=755 dev dev
mkdir -p dev/net dev/pts dev/shm run/sshd etc/qemu
mount -t devpts -o newinstance,ptmxmode=666 pts dev/pts
ln -s pts/ptmx dev/ptmx
ln -s /proc/self/fd dev/fd
for device in null zero random urandom tty net/tun userfaultfd "$@"; do
    [ ! -e "/dev/$device" ] || cp -a "/dev/$device" "dev/$device"
done
for top in . ${build:+build}; do
    mkdir -p "$top$images" "$top$folder" "$top$store"
    mount --bind -o ro "$cache" "$top$images"
    mount --bind "$folder" "$top$folder"
    mount --bind "$store" "$top$store"
done
if [ -n "$build" ]; then
    mount --bind proc build/proc
    mount --rbind dev build/dev
fi

echo "allow br0" >etc/qemu/bridge.conf
echo "127.0.0.1 localhost $name" >etc/hosts
echo "$name" >proc/sys/kernel/hostname
mkdir old
pivot_root . old
umount -l /old
exec /usr/bin/tini -- /bin/sh -c 'echo ready; exec cat'
