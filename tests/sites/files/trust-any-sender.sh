# Restart libvirtd, so that it accepts a migration in TLS from a sender with no certificate.
set -e
echo 'migrate_tls_x509_verify = 0' >>/etc/libvirt/qemu.conf
daemon=$(cat /run/libvirtd.pid)
kill "$daemon"
while kill -0 "$daemon" 2>/dev/null; do sleep 0.1; done
setsid libvirtd --daemon
