# Sourced by the other scripts: from the project's root, make sure of Java and a virtual environment.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# require CHECK DEBIAN_PACKAGE BREW_FORMULA: install as root on Debian, else stop with the line that does.
require() {
  eval "$1" >/dev/null 2>&1 && return
  if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
    apt-get update -qq >&2 && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$2" >&2 && return
  fi
  if [ "$(uname)" = Darwin ]; then line="brew install $3"; else line="sudo apt-get install -y $2"; fi
  echo "Something is missing. Install it with: $line" >&2
  exit 3
}

require_postgres() {
  require 'command -v initdb || ls /usr/lib/postgresql/*/bin/initdb' postgresql postgresql
}

require_mariadb() {
  require 'command -v mariadbd || ls /usr/sbin/mariadbd' mariadb-server mariadb
}

# environment FOLDER REQUIREMENT...: create the virtual environment, or update it if setup.cfg has changed.
environment() {
  local folder=$1 stamp
  shift
  stamp="$(cksum <setup.cfg) $*"
  if [ "$(cat "$folder/.installed" 2>/dev/null)" != "$stamp" ]; then
    echo "Installing into $folder; the first time takes a few minutes." >&2
    "${PYTHON:-python3}" -m venv "$folder"
    "$folder/bin/pip" install --quiet --disable-pip-version-check "$@" >&2
    echo "$stamp" >"$folder/.installed"
  fi
}

require 'python3 -c "import sys, ensurepip; sys.exit(sys.version_info < (3, 10))"' python3-venv python
java_package=openjdk-17-jre-headless
if grep -qs trixie /etc/os-release; then java_package=openjdk-21-jre-headless; fi
require '"${JAVA_HOME:+$JAVA_HOME/bin/}java" -version 2>&1 | grep -E "version \"(17|21)"' "$java_package" openjdk@17
environment .venv --editable ".[spark,dev]" pyspark==4.1.4 delta-spark==4.4.1
export PATH="$PWD/.venv/bin:$PATH"
