#!/bin/sh
# Seeds config.json and reports what is installed. benchtest itself needs nothing but Python.
# `./install.sh --find-python` only prints the Python that it would use; the Makefile asks it that.
set -eu
CHECKOUT=$(cd "$(dirname "$0")" && pwd)

recent() { "$1" -c 'import sys; sys.exit(sys.version_info < (3, 10))' >/dev/null 2>&1; }

# A Mac's own python3 is 3.9, and a newer one is often installed without being on PATH.
find_python() {
  if [ -n "${PYTHON:-}" ]; then
    recent "$PYTHON" && command -v "$PYTHON" && return
    echo "PYTHON=$PYTHON is not Python 3.10 or newer. Unset it, or name another." >&2
    exit 2
  fi
  for candidate in python3 python3.15 python3.14 python3.13 python3.12 python3.11 python3.10 python \
    /opt/homebrew/bin/python3 /opt/homebrew/bin/python3.1[0-9] /usr/local/bin/python3 \
    /Library/Frameworks/Python.framework/Versions/3.1[0-9]/bin/python3 \
    "${PYENV_ROOT:-${HOME:-}/.pyenv}"/versions/3.1[0-9]*/bin/python3 \
    "${HOME:-}"/.local/share/uv/python/cpython-3.1[0-9]*/bin/python3; do
    recent "$candidate" && command -v "$candidate" && return
  done
  cat >&2 <<'MESSAGE'
benchtest needs Python 3.10 or newer, and none was found. Get one, then try again:
  macOS:           brew install python    (or the installer from https://www.python.org/downloads/)
  Debian, Ubuntu:  sudo apt install python3 python3-venv
If you have one somewhere else, name it: make run PYTHON=/path/to/python3
MESSAGE
  exit 2
}

case "${1:-}" in
  --find-python) find_python; exit ;;
  "") ;;
  *) echo "usage: ./install.sh [--find-python]" >&2; exit 2 ;;
esac

python=$(find_python)
export PYTHONPATH="$CHECKOUT"
config=$("$python" -c 'from benchtest.home import Home; print(Home.locate().config)')
if [ ! -e "$config" ]; then
  mkdir -p "$(dirname "$config")"
  cp "$CHECKOUT/config.example.json" "$config"
  echo "Wrote $config, with the defaults. CONFIG.md describes each key."
fi
exec "$python" -m benchtest doctor
