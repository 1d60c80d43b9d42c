# Print a line for each process whose name matches $1. Tabs separate its pid, uid and gid, its start
# in ticks since boot, whether it sees our root folder, and its first arguments. The last line has
# the clocks.
[ -e /proc/1/comm ] || { echo "/proc hides other users' processes" >&2; exit 1; }
root_of() { awk '$5 == "/" { root = $3 " " $4 } END { print root }' "$1/mountinfo"; }
for comm in $(grep -lsxE -e "$1" /proc/[0-9]*/comm); do
    process=${comm%/comm}
    owner=$(stat -c '%u %g' "$process") && read -r status <"$process/stat" || continue
    set -- ${status##*) }
    [ "$1" != Z ] || continue
    [ "$(root_of "$process")" = "$(root_of /proc/self)" ] && ours=yes || ours=no
    arguments=$(head -c 2048 "$process/cmdline" | tr '\0\n' '\t ')
    printf '%s\t' "${process#/proc/}" $owner "${20}" "$ours"
    printf '%s\n' "$arguments"
done
ticks_per_s=$(getconf CLK_TCK)
read -r uptime_s _ </proc/uptime
echo "$ticks_per_s $uptime_s $(date +%s.%N)"
