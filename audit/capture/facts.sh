# Print what a capture needs to know, one `key=value` a line. A missing program has no value.
echo "user=$(id -un)"
echo "python=$(command -v python3)"
echo "tcpdump=$(command -v tcpdump)"
