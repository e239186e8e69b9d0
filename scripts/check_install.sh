#!/bin/sh
# Installs the built library in a scratch folder, and builds and runs the C and C++ examples against
# it, once through pkg-config and once through find_package.
set -eu
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

make install PREFIX="$scratch/prefix" >/dev/null
libraries=$(dirname "$(find "$scratch/prefix" -name libingot.so)")
"$scratch/prefix/bin/ingot" --onnx=examples/digits/model.onnx --saveEngine="$scratch/engine" \
    --skipInference >/dev/null
for document in man/man1/ingot.1 bash-completion/completions/ingot zsh/site-functions/_ingot; do
    grep -q saveEngine "$scratch/prefix/share/$document"
done

flags=$(PKG_CONFIG_PATH="$libraries/pkgconfig" pkg-config --cflags --libs ingot)
cc examples/classify.c -o "$scratch/classify" -Wl,-rpath,"$libraries" $flags
c++ examples/network.cpp -o "$scratch/network" -Wl,-rpath,"$libraries" $flags
c++ -x c++ -std=c++11 -Wall -Wextra -Werror -fsyntax-only $flags "$scratch"/prefix/include/ingot/*.h
cmake -S examples -B "$scratch/build" -DCMAKE_PREFIX_PATH="$scratch/prefix" >/dev/null
cmake --build "$scratch/build" >/dev/null
for folder in "$scratch" "$scratch/build"; do
    "$folder/classify" "$scratch/engine" examples/digits/samples.txt | grep ' of .* right'
    "$folder/network" | grep -x 'Relu gives 0 2 3.5'
done
