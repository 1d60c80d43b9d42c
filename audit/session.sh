# Make secmig's folders in the VM, and answer each line of input, so that secmig can time a pause.
# When the input ends, wait GRACE_S for a new session to take over, and otherwise clean up.
grace_s=$1 memory=$2
shift
trap '' HUP PIPE
umask 077
mkdir -p "$@" && echo $$ >"$memory/owner" || { rm -rf -- "$@"; exit 1; }
echo "secmig-connection $SSH_CONNECTION"
echo secmig-answer
while read -r line; do
    [ "$line" != end ] || { grace_s=0; break; }
    echo secmig-answer
done
sleep "$grace_s"
[ "$(cat "$memory/owner" || echo $$)" = $$ ] || exit 0
[ ! -s "$memory/pids" ] || kill $(cat "$memory/pids")
rm -rf -- "$@" && echo secmig-removed
