#!/usr/bin/env bash
# make_messages.sh PACKAGE: generates a folder of messages/ into the active venv, since PyPI has no wheel of it.
set -euo pipefail
package=$1
definitions=$(dirname "$(realpath "$0")")/messages
export AMENT_PREFIX_PATH=$VIRTUAL_ENV CMAKE_PREFIX_PATH=$VIRTUAL_ENV
if python -c "import $package.msg" 2>/dev/null; then exit; fi

source=$(mktemp -d)
trap 'rm -rf "$source"' EXIT
for kind in msg srv; do
  mkdir "$source/$kind"
  find "$definitions/$package" -name "*.$kind" -exec cp {} "$source/$kind" \;
done
cp "$definitions/CMakeLists.txt" "$source"
sed "s/@PACKAGE@/$package/" "$definitions/package.xml.in" >"$source/package.xml"

# The wheels' CMake exports name the include paths of the machine that built them.
python_headers=$(python -c 'import sysconfig; print(sysconfig.get_paths()["include"])')
numpy_headers=$(python -c 'import numpy; print(numpy.get_include())')
sed -i -E \
  -e "s#/opt/python/[^/]+/include/python[0-9.]+#$python_headers#g" \
  -e "s#/opt/python/[^/]+/lib/python[0-9.]+/site-packages/numpy/_core/include#$numpy_headers#g" \
  "$VIRTUAL_ENV"/share/*/cmake/*generator_pyExport.cmake

cmake -S "$source" -B "$source/build" -DPACKAGE="$package" -DBUILD_TESTING=OFF \
  -DCMAKE_INSTALL_PREFIX="$VIRTUAL_ENV" -DPython3_EXECUTABLE="$VIRTUAL_ENV/bin/python"
cmake --build "$source/build" --parallel 2 --target install
