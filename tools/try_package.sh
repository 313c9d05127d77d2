#!/usr/bin/env bash
# Installs the committed tree as a user would, outside the checkout and without PyTorch, and runs a job on it.
set -euo pipefail
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
git clone -q "$checkout" source
"${PYTHON:-python3}" -m venv environment
python=$scratch/environment/bin/python
export TMPDIR=$scratch CCACHE_BASEDIR=$scratch SKBUILD_BUILD_DIR=build/package

case ${1:-wheel} in
  wheel)
    "$python" -m pip wheel -q --no-deps --wheel-dir built ./source
    auditwheel repair --wheel-dir "$checkout/dist" built/*.whl
    package=$(ls -t "$checkout"/dist/*.whl | head -1)
    ;;
  sdist)
    pyproject-build -q --sdist --outdir built source
    package=$(echo built/*.tar.gz)
    ;;
  git) package=git+file://$scratch/source ;;
  *) echo "usage: ./dev package (wheel | sdist | git)" >&2 && exit 2 ;;
esac
"$python" -m pip install -q "$package" scikit-learn
cp -r source/examples source/tests/data .
rm -rf source

packages=$("$python" -c 'import sysconfig; print(sysconfig.get_path("platlib"))')
ls "$packages"/rushlight/licenses/{OpenBLAS,nanobind,robin-map}.txt "$packages"/rushlight-*/licenses/LICENSE
environment/bin/rushlight info
environment/bin/rushlight run examples/digits.py --epochs 2

if [ "$(uname -m)" = x86_64 ]; then
  echo "On a processor without AVX:"
  qemu-x86_64 -cpu Nehalem "$python" "$checkout/tests/programs/tour.py" | tee tour.txt
  grep -q baseline tour.txt
fi

echo "From a separate CMake project:"
cmake -S examples/cpp -B project -G Ninja --log-level=WARNING -DCMAKE_PREFIX_PATH="$packages" > /dev/null
cmake --build project
project/fit_line
project/run_model data/network-v1.rush 1 2
