#!/bin/sh
# Installs the wheel, the sdist and the last commit, each into an empty environment, and uses them without TensorFlow.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export CARGO_TARGET_DIR="$root/target"
unset PYTHONPATH PYO3_PYTHON

(cd "$root" && maturin build --release --out "$work" && maturin sdist --out "$work")
cd "$work"
for source in tfrush-*.whl tfrush-*.tar.gz "git+file://$root"; do
    rm -rf env data
    python3 -m venv env
    env/bin/pip install --quiet --disable-pip-version-check "$source"
    env/bin/python -c '
import importlib.util, tfrush
assert importlib.util.find_spec("tensorflow") is None
tfrush.write("data", {"n": list(range(100))}, compression="gzip")
assert sorted(n for batch in tfrush.read("data", batch_size=8, shuffle=True) for n in batch["n"]) == list(range(100))'
    test "$(env/bin/tfrush count data)" = 100
    echo "works: $source"
done
