# Run OpenStack's control plane at the address $1, with the password $2. Logs go to /var/log/site.
set -e
address=$1 password=$2
mkdir -p /var/log/site /run/mysqld
chown mysql /run/mysqld
chmod 1777 /dev/shm

start() { name=$1; shift; "$@" </dev/null >"/var/log/site/$name.log" 2>&1 & }
serve() {
    name=$1 port=$2; shift 2
    start "$name" uwsgi_python3 --http-socket "$address:$port" --add-header 'Connection: close' \
        --threads 4 --buffer-size 65535 --need-app --die-on-term "$@"
}
await() { for port; do until ss -Hltn "sport = :$port" | grep -q .; do sleep 0.5; done; done; }
# Debian's python3-glance has no programs.
glance() {
    module=glance.cmd.$1; shift
    python3 -c "from $module import main; main()" --config-file /etc/glance/glance.conf "$@"
}

printf '%s\n' 'loopback_users = none' "listeners.tcp.1 = $address:5672" >/etc/rabbitmq/rabbitmq.conf
# Erlang's schedulers would spin while they wait.
printf '%s\n' NODENAME=rabbit@localhost \
    'SERVER_ADDITIONAL_ERL_ARGS="+sbwt none +sbwtdcpu none +sbwtdio none"' >/etc/rabbitmq/rabbitmq-env.conf
cd /var/lib/rabbitmq
start rabbitmq rabbitmq-server
cd /
# With snapshot isolation, Keystone fails one of two logins that come at once.
start mariadb mariadbd --user=mysql --skip-networking --skip-grant-tables --innodb-snapshot-isolation=OFF
until mariadb -e '' 2>/dev/null; do sleep 0.5; done
for name in keystone glance placement nova_api nova nova_cell0; do
    mariadb -e "create database $name character set utf8mb3"
done

(
    keystone-manage db_sync
    keystone-manage fernet_setup --keystone-user root --keystone-group root
    keystone-manage bootstrap --bootstrap-password "$password" \
        --bootstrap-public-url "http://$address:5000/v3"
    placement-manage db sync
    glance manage db sync
) &
others=$!
nova-manage api_db sync
nova-manage cell_v2 map_cell0
nova-manage cell_v2 create_cell
nova-manage db sync
wait $others

serve keystone 5000 --module keystone.wsgi.api
serve placement 8778 --module placement.wsgi.api
serve neutron 9696 --wsgi-file /etc/neutron/neutron.py
start glance glance api
await 5000 8778 5672
# Under eventlet, a reply from the conductor reaches only the thread that first waited for one.
serve nova-api 8774 --module nova.wsgi.osapi_compute --threads 1
start nova-conductor nova-conductor
start nova-scheduler nova-scheduler
await 9292 8774
echo ready
wait
