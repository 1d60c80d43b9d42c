# Run sshd and libvirtd on a lab host, which has no systemd, control groups or AppArmor.
set -e
mkdir -p /run/libvirt /var/lib/libvirt/images
ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
echo "host_uuid = \"$(cat /proc/sys/kernel/random/uuid)\"" >>/etc/libvirt/libvirtd.conf
printf 'auth_unix_ro = "none"\nauth_unix_rw = "none"\n' >>/etc/libvirt/libvirtd.conf
cat >>/etc/libvirt/qemu.conf <<END
user = "root"
group = "root"
remember_owner = 0
security_driver = "none"
cgroup_controllers = []
namespaces = []
stdio_handler = "file"
END
libvirtd --daemon
echo "Ciphers +3des-cbc" >/etc/ssh/sshd_config.d/weak.conf
exec /usr/sbin/sshd -D -e
