# Wait until a line of TABLES matches PATTERN, for as long as process PID lives.
# Connecting to find out would use up a listener that accepts only once.
tables=$1 pattern=$2 pid=$3
until grep -Eq -- "$pattern" $tables; do
    kill -0 "$pid" || exit 1
    sleep 0.01
done
