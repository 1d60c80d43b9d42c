# Give QEMU on this host a certificate that names only ADDRESS, from an authority in the folder SHARED.
set -e
shared=$1 address=$2
new_key='-nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256'
cd /etc/pki/qemu
[ -f "$shared/ca-cert.pem" ] || openssl req -x509 $new_key -subj /CN=authority \
    -addext keyUsage=critical,keyCertSign -keyout "$shared/ca-key.pem" -out "$shared/ca-cert.pem"
openssl req -x509 $new_key -subj /CN=host -CA "$shared/ca-cert.pem" -CAkey "$shared/ca-key.pem" \
    -addext "subjectAltName=IP:$address" -addext basicConstraints=critical,CA:FALSE \
    -keyout server-key.pem -out server-cert.pem
cp server-key.pem client-key.pem
cp server-cert.pem client-cert.pem
cp "$shared/ca-cert.pem" .
