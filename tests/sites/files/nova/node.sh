# Make a lab host a compute node that migrates in the clear, over qemu+tcp. Its disks go in $1.
set -e
chmod 1777 /dev/shm
install -d -o nova -g nova "$1" /var/lib/nova/instances /var/lib/nova/locks /var/log/nova
install -o nova -g nova /dev/null /var/log/nova/nova-compute.log
mount --bind "$1" /var/lib/nova/instances
printf '%s\n' 'listen_tls = 0' 'listen_tcp = 1' 'auth_tcp = "none"' \
    'log_outputs = "3:file:/var/log/libvirt/libvirtd.log"' >>/etc/libvirt/libvirtd.conf
systemctl restart libvirtd.service
