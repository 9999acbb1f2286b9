#!/usr/bin/env bash
# Runs a command in an emulated machine that has an RDMA device: rxe0 (Soft-RoCE), at 192.0.2.1.
# The guest has no other network. It sees this machine's files read-only, and can write to $TMPDIR,
# /dev/shm and /run. The command gets the caller's directory, PATH, FI_* and BATON_*, and no input;
# both of its outputs go to stdout. The status is the command's, or 125 if the guest fails.
#
# Needs Debian on x86-64, with: busybox-static ibverbs-providers iproute2 qemu-system-x86
set -euo pipefail

if (($# == 0)); then
  echo "usage: $0 COMMAND [ARGUMENT...]" >&2
  exit 2
fi

cache=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)/build/soft-roce
# rdma_rxe asks for crc32 by name at run time, so no dependency brings it in.
modules=(virtio_pci 9pnet_virtio 9p dummy crc32_generic rdma_rxe rdma_ucm)

mkdir -p "$cache"
run=$(mktemp -d "$cache/run.XXXXXX")
trap 'rm -rf "$run"' EXIT

# Only unpacked, since installing the package would change how this machine boots.
unpack_kernel() (
  package=$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ { print $2; exit }')
  echo "==> Unpacking Debian's $package" >&2
  cd "$run"
  apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$package"
  dpkg-deb --extract ./*.deb package
  version=${package#linux-image-}
  busybox depmod -b package "$version"
  mkdir -p kernel/"lib/modules/$version"
  cp package/boot/vmlinuz-* kernel/vmlinuz
  cd "package/lib/modules/$version"
  for module in "${modules[@]}"; do
    grep "/$module\.ko:" modules.dep
  done | tr -s ": " "\n" | sort -u | xargs cp --parents -t "$run/kernel/lib/modules/$version" modules.dep
  mv "$run/kernel" "$cache"
)

exec {lock}<"$cache"
flock "$lock"
[[ -d $cache/kernel ]] || unpack_kernel
exec {lock}<&-

mkdir -p "$run"/initramfs/{bin,dev,host,guest,proc}
cp -r "$cache/kernel/lib" "$run/initramfs"
cp /bin/busybox "$run/initramfs/bin"
pwd -P >"$run/initramfs/directory"

{
  for name in PATH "${!FI_@}" "${!BATON_@}"; do
    printf 'export %s=%q\n' "$name" "${!name}"
  done
  printf 'cd %q && exec -- %s\n' "$(pwd -P)" "${*@Q}"
} >"$run/initramfs/command"

cat >"$run/initramfs/init" <<END
#!/bin/busybox sh
modules="${modules[*]}"
END
cat >>"$run/initramfs/init" <<'END'
set -e
export PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/run/tmp TMPDIR=/run/tmp
/bin/busybox mount -t proc proc /proc
/bin/busybox --install -s /bin
mount -t devtmpfs dev /dev
modprobe -a $modules

mount -t 9p -o ro,trans=virtio,version=9p2000.L,msize=512000,cache=loose host /host
mount --bind /host /guest
mount -t proc proc /guest/proc
mount -t sysfs sys /guest/sys
mount --bind /dev /guest/dev
mkdir /dev/shm
mount -t tmpfs shm /guest/dev/shm
mount -t tmpfs run /guest/run
mkdir "/guest$TMPDIR"
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
# The new mounts hide a working directory that is under one of them.
directory=$(cat /directory)
if [ ! -d "/guest$directory" ]; then
  mkdir -p "/guest$directory"
  mount --bind "/host$directory" "/guest$directory"
fi

chroot /guest /bin/sh -ec '
  ip link set lo up
  ip link add roce0 mtu 9000 type dummy
  ip address add 192.0.2.1/24 dev roce0
  ip link set roce0 up
  rdma link add rxe0 type rxe netdev roce0'
ulimit -l unlimited

exec 3<>/dev/ttyS1
stty raw -echo 115200 <&3
cp /command /guest/run/command
status=0
env -u TERM chroot /guest /bin/bash /run/command </dev/null >&3 2>&3 3>&- || status=$?
# Changing a terminal's settings waits until its output is sent.
stty sane <&3
echo "exit status $status" >/dev/kmsg
poweroff -f
END
chmod +x "$run/initramfs/init"
(cd "$run/initramfs" && find . | busybox cpio -o -H newc >../initramfs.cpio 2>/dev/null)

# QEMU opens its output by name, which works on a pipe but not on a socket.
setpriv --pdeathsig TERM qemu-system-x86_64 -accel tcg -cpu max -smp 2 -m 6G \
  -nodefaults -nic none -display none -no-reboot \
  -kernel "$cache/kernel/vmlinuz" -initrd "$run/initramfs.cpio" \
  -append 'console=ttyS0 loglevel=5 panic=-1 mitigations=off' \
  -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
  -serial "file:$run/console" -serial file:/dev/stdout </dev/null | cat || exit 125

status=$(sed -n 's/.*\] exit status \([0-9]*\).*/\1/p' "$run/console")
if [[ -z $status ]]; then
  echo "The guest stopped before the command ended. Its console:" >&2
  cat "$run/console" >&2
fi
exit "${status:-125}"
