#!/bin/sh
# Stands in for systemd on a compute node, whose libvirtd runs with --listen and masked sockets.
stop() {
    if pid=$(cat "$1" 2>/dev/null) && kill "$pid"
    then while [ -e "/proc/$pid" ]; do sleep 0.05; done; fi
}
case $* in
"is-active --quiet libvirtd.service") [ -e /run/libvirtd.pid ] ;;
"is-enabled libvirtd.socket") echo masked; exit 1 ;;
"reset-failed libvirtd.service") ;;
"restart libvirtd.service")
    stop /run/libvirtd.pid
    sleep 0.02
    libvirtd --daemon --listen </dev/null >>/var/log/libvirt/libvirtd.log 2>&1 ;;
"restart *nova-compute.service")
    stop /run/nova-compute.pid
    log=/var/log/nova/nova-compute.log
    starts() { grep -c 'Join ServiceGroup membership' $log; }
    before=$(starts)
    cd /var/lib/nova
    setsid setpriv --reuid nova --regid nova --init-groups --reset-env \
        /etc/init.d/nova-compute systemd-start </dev/null >/var/log/nova/start.log 2>&1 &
    echo $! >/run/nova-compute.pid
    while [ "$(starts)" = "$before" ]; do [ -e /proc/$! ] || exit; sleep 0.2; done ;;
*) exit 3 ;;
esac
