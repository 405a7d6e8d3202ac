#!/bin/sh
# Makes FOLDER a virtual environment of Debian's Python for another architecture, run by qemu-user.
# It needs no root, and changes nothing outside FOLDER.
# Usage: foreign_python.sh FOLDER DEBIAN_ARCHITECTURE QEMU [PACKAGE...]
set -eu
folder=$(realpath -m "$1") architecture=$2 qemu=$3
shift 3
root=$folder/root apt=$folder/apt

# With an empty list of installed packages, apt downloads every dependency.
mkdir -p "$apt/lists/partial" "$apt/archives/partial" "$folder/bin"
: >"$apt/status"
private_apt() {
  apt-get -qq -o APT::Architecture="$architecture" -o APT::Architectures="$architecture" -o Dir::Cache="$apt" \
    -o Dir::State="$apt" -o Dir::State::status="$apt/status" \
    -o APT::Sandbox::User="$(id -un)" -o Acquire::Languages=none "$@"
}
private_apt update
private_apt install --download-only --no-install-recommends python3 libpython3-dev libstdc++6 "$@"
for package in "$apt"/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
rm -r "$apt"

# Debian's pyconfig.h includes the real one through the architecture's folder.
python=$(readlink "$root/usr/bin/python3")
ln -sfn ../"$(basename "$root"/usr/include/*-linux-*)" "$root/usr/include/$python/"

# This script is sys.executable, so child processes are emulated too. QEMU_CPU chooses the processor.
cat >"$folder/bin/python" <<END
#!/bin/sh
exec $qemu -L "$root" -0 "\$0" "$root/usr/bin/python3" "\$@"
END
chmod +x "$folder/bin/python"
printf 'home = %s\ninclude-system-site-packages = false\n' "$root/usr/bin" >"$folder/pyvenv.cfg"
