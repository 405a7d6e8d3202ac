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

# What the packages' own scripts would have done, if NumPy is among them.
for library in "$root"/usr/lib/*/blas/*.so.3 "$root"/usr/lib/*/lapack/*.so.3; do
  if [ -e "$library" ]; then ln -sfr "$library" "$(dirname "$library")/.."; fi
done

# qemu shows the host's /proc/cpuinfo, on which LiteRT crashes and XNNPACK passes over the kernels that it has for
# each core. So each processor gets a root with its own. `max` poses as a Neoverse V1.
while read -r processor version part; do
  mkdir -p "$folder/as/$processor/proc"
  ln -sfr "$root"/* "$folder/as/$processor"
  for core in $(seq 0 $(($(nproc --all) - 1))); do
    printf 'processor : %s\nCPU implementer : 0x41\nCPU architecture: %s\n' "$core" "$version"
    printf 'CPU variant : 0x0\nCPU part : %s\nCPU revision : 0\n\n' "$part"
  done >"$folder/as/$processor/proc/cpuinfo"
done <<END
cortex-a7 7 0xc07
cortex-a53 8 0xd03
cortex-a72 8 0xd08
cortex-a76 8 0xd0b
max 8 0xd40
END

# This script is sys.executable, so child processes are emulated too. QEMU_CPU chooses the processor.
cat >"$folder/bin/python" <<END
#!/bin/sh
exec $qemu -L "$folder/as/\${QEMU_CPU:-max}" -0 "\$0" "$root/usr/bin/python3" "\$@"
END
chmod +x "$folder/bin/python"
printf 'home = %s\ninclude-system-site-packages = true\n' "$root/usr/bin" >"$folder/pyvenv.cfg"
