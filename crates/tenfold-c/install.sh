#!/bin/sh
# Installs the C library under libtensorflow's names, with its headers and tensorflow.pc.
set -eu

if [ $# -lt 1 ] || [ $# -gt 2 ] || [ "${1#-}" != "$1" ]; then
    echo "usage: install.sh PREFIX [LIBRARY]" >&2
    echo "Builds the library unless one is given." >&2
    exit 2
fi
here=$(cd "$(dirname "$0")" && pwd)
if [ $# -eq 2 ]; then
    library=$2
else
    target=${CARGO_TARGET_DIR:-$here/../../target}
    cargo build --release --manifest-path "$here/Cargo.toml" --target-dir "$target"
    library=$target/release/libtensorflow.so
fi
root=$1
mkdir -p "$root/lib/pkgconfig" "$root/include/tensorflow/c/eager"

# Renaming leaves the old file to the programs that have it loaded.
install -m 755 "$library" "$root/lib/.libtensorflow.partial"
mv -f "$root/lib/.libtensorflow.partial" "$root/lib/libtensorflow.so.2"
for name in libtensorflow.so libtensorflow_framework.so libtensorflow_framework.so.2; do
    ln -sf libtensorflow.so.2 "$root/lib/$name"
done

install -m 644 "$here/include/tensorflow/c/c_api.h" "$root/include/tensorflow/c/c_api.h"
for name in eager/c_api tf_attrtype tf_buffer tf_datatype tf_status tf_tensor tf_tstring; do
    echo '#include "tensorflow/c/c_api.h"' >"$root/include/tensorflow/c/$name.h"
done

install -m 644 "$here/tensorflow.pc" "$root/lib/pkgconfig/tensorflow.pc"
echo "Installed libtensorflow.so in $root/lib"
