# Print the end of each log on a host, without debugging lines.
show() { echo "--- $(uname -n): $1"; tail -n "$2" | cut -c -400; }
for log in /var/log/site/*.log /var/log/nova/start.log /var/log/libvirt/libvirtd.log \
    /var/log/libvirt/qemu/*.log /var/lib/nova/instances/*/console.log
do
    [ ! -s "$log" ] || grep -av /dev/kvm "$log" | show "$log" 10
done
for log in /var/log/site/nova-*.log /var/log/nova/nova-compute.log; do
    [ ! -s "$log" ] || grep -aE '^[^ ]+ [^ ]+ [0-9]+ (INFO|WARNING|ERROR|CRITICAL) ' "$log" |
        grep -avE ' ERROR [^ ]+ (\[instance: [^ ]+ )?  ' | show "$log, without its tracebacks" 25
done
