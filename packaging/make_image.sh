#!/usr/bin/env bash
# usage: make_image.sh BATON OUTPUT.tar
# Writes an OCI image with the daemon, the libraries that it links, and the authorities that it
# needs to download a tokenizer. It takes neither a container engine nor root.
set -euo pipefail

baton=$1
output=$2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root
version=$("$baton" --version | grep -oE '[0-9]+(\.[0-9]+)+' | head -1)

umask 022
install -D --strip "$baton" "$root/usr/bin/baton"
for file in $(ldd "$baton" | grep -oE '/[^ ]+') /etc/ssl/certs/ca-certificates.crt; do
  # The pinned toolchain's libraries go where the loader looks by itself.
  place=$file
  [[ $file != */build/toolchain/* ]] || place=/usr/lib/${file##*/}
  install -D "$file" "$root$place"
done
# OpenSSL looks here, and libcurl in /etc.
install -d "$root/usr/lib/ssl" "$root/var/cache"
ln -s /etc/ssl/certs/ca-certificates.crt "$root/usr/lib/ssl/cert.pem"
install -d -m 1777 "$root/tmp" "$root/var/cache/baton"
echo 'baton:x:65532:65532::/var/cache/baton:/sbin/nologin' >"$root/etc/passwd"
echo 'baton:x:65532:' >"$root/etc/group"

image=$work/oci:$version
umoci init --layout "$work/oci"
umoci new --image "$image"
umoci insert --rootless --image "$image" "$root" /
umoci config --image "$image" --config.user 65532:65532 --config.entrypoint /usr/bin/baton \
  --config.cmd serve --config.cmd --config --config.cmd /etc/baton/baton.yaml \
  --config.env BATON_CACHE_DIR=/var/cache/baton --config.exposedports 8000/tcp
umoci gc --layout "$work/oci"
tar -cf "$output" -C "$work/oci" .
