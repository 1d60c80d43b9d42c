#!/bin/sh
# Prints the VM list of one Proxmox node, for `secmig advise --vms`. Run it there as root.
# It measures one VM at a time, takes all memory as used and all disks as shared, and leaves the
# sampling error out of dirty_step_bytes. Add used_bytes and local_disk_bytes where you know them.
monitor() { pvesh create "/nodes/localhost/qemu/$1/monitor" --command "$2" </dev/null; }
mib=1048576

echo vm,host,memory_bytes,window_s,dirty_bytes,dirty_step_bytes,reason
# An unnamed VM shows as two words, "VM 100", so the columns are counted from the right.
qm list | awk 'NF > 3 && $(NF - 3) == "running" { print $1, $(NF - 2) }' | while read -r id size; do
    vm="$id,$(hostname),$((size * mib))"
    for window in 1 2 4 8 16; do
        monitor "$id" "calc_dirty_rate $window" >/dev/null
        sleep $((window + 2))
        rate=$(monitor "$id" "info dirty_rate" | sed -n 's/.*Dirty rate: \([0-9][0-9]*\) .*/\1/p')
        if [ -n "$rate" ]
        then echo "$vm,$window,$((rate * window * mib)),$((window * mib)),"
        else echo "$vm,,,,QEMU gave no reading over $window s"
        fi
    done
done
