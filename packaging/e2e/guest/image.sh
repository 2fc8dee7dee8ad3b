#!/bin/sh
# Builds the test guest, Debian 12 with systemd, as root.img, vmlinuz and initrd in the given folder.
# It needs root, mmdebstrap and e2fsprogs, and takes its packages from this machine's Debian mirror.
set -eu
out=$1
root=$out/root
mirror=${DEBIAN_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)}

unshare -m -p -f --mount-proc mmdebstrap --quiet --mode=root --variant=apt \
	--include=systemd,systemd-sysv,dbus,udev,kmod,procps,rpm,linux-image-cloud-amd64,tiny-initramfs \
	bookworm "$root" ${mirror:+"deb $mirror bookworm main"}

kernel=$(ls "$root/lib/modules")
chroot "$root" mktirfs -o /boot/tiny.img -m no -M no --include-modules=virtio_pci,virtio_blk "$kernel"
rm -f "$root/usr/sbin/policy-rc.d"
echo guest >"$root/etc/hostname"
printf '127.0.0.1 localhost guest\n' >"$root/etc/hosts"

# The test's end of the second serial port sends a base64 script a line, and reads back "done STATUS BASE64".
cat >"$root/usr/local/sbin/test-shell" <<'SCRIPT'
#!/bin/sh
exec <>/dev/ttyS1 >&0
stty raw -echo
echo ready
while read -r line; do
	out=$(sh -ec "$(echo "$line" | base64 -d)" </dev/null 2>&1)
	echo "done $? $(printf %s "$out" | base64 -w0)"
done
SCRIPT
chmod +x "$root/usr/local/sbin/test-shell"
cat >"$root/etc/systemd/system/test-shell.service" <<'UNIT'
[Service]
ExecStart=/usr/local/sbin/test-shell
OOMScoreAdjust=-1000
OOMPolicy=continue
[Install]
WantedBy=multi-user.target
UNIT
systemctl --quiet --root="$root" enable test-shell.service
systemctl --quiet --root="$root" mask getty.target getty-static.service serial-getty@.service \
	apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer e2scrub_reap.service fstrim.timer

cp "$root/boot/vmlinuz-$kernel" "$out/vmlinuz"
cp "$root/boot/tiny.img" "$out/initrd"
mke2fs -q -t ext4 -d "$root" "$out/root.img" 4G
rm -rf --one-file-system "$root"
