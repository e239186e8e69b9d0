#!/bin/sh
# Installs the built library in a scratch folder, and builds and runs the example against it, once
# through pkg-config and once through find_package.
set -eu
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

make install PREFIX="$scratch/prefix" >/dev/null
libraries=$(dirname "$(find "$scratch/prefix" -name libingot.so)")
"$scratch/prefix/bin/ingot" --onnx=examples/digits/model.onnx --saveEngine="$scratch/engine" \
    --skipInference >/dev/null

cc examples/classify.c -o "$scratch/classify" -Wl,-rpath,"$libraries" \
    $(PKG_CONFIG_PATH="$libraries/pkgconfig" pkg-config --cflags --libs ingot)
cmake -S examples -B "$scratch/build" -DCMAKE_PREFIX_PATH="$scratch/prefix" >/dev/null
cmake --build "$scratch/build" >/dev/null
for program in "$scratch/classify" "$scratch/build/classify"; do
    "$program" "$scratch/engine" examples/digits/samples.txt | grep ' of .* right'
done
