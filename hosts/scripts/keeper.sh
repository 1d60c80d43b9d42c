# Hold a private folder on an SSH host for as long as the controller keeps writing lines.
# The line `end` says that every command has ended, so nothing needs time to leave the folder.
lease_s=$1
trap '' HUP PIPE
folder=$(mktemp -d /var/tmp/secmig.XXXXXXXX) || exit
trap 'rm -rf --one-file-system -- "$folder"' EXIT
trap 'exit 1' TERM
echo "secmig-folder $folder"
while line=$(timeout "$lease_s" head -n 1) || { silent=yes; false; }; do
    [ "$line" != end ] || exit 0
    [ -n "$line" ] || break
done
# A dead network closes nothing. Ending this connection's own sshd process closes the input
# of every supervised command, which ends them.
[ -z "$silent" ] || kill "$PPID"
sleep 1
