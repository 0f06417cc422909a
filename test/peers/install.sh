#!/usr/bin/env bash
# Installs other projects' programs into a cache outside the checkout, and prints a directory.
#
#   install.sh node          the directory that holds node and npm
#   install.sh python        the directory that holds python, with mcp and fastmcp
#   install.sh npm PROJECT   a copy of an npm project, with the packages of its lock file
set -euo pipefail

cache=${XDG_CACHE_HOME:-$HOME/.cache}/toolbind

key() { cksum | cut -d ' ' -f 1; }

conda() {
  local prefix
  prefix=$cache/conda-$(echo "$@" | key)
  if [[ ! -e $prefix/.complete ]]; then
    command -v micromamba >/dev/null || { echo "Install micromamba, which is needed to get: $*" >&2; exit 1; }
    echo "Installing from conda-forge: $*" >&2
    rm -rf "$prefix"
    micromamba create --yes --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2 || exit
    touch "$prefix/.complete"
  fi
  echo "$prefix/bin"
}

node_directory() {
  if node -e 'process.exit(+(parseInt(process.versions.node) < 26))' 2>/dev/null; then
    dirname "$(command -v node)"
  else
    conda nodejs=26.10.0
  fi
}

npm_project() {
  local copy
  copy=$cache/npm-$(basename "$1")-$(key <"$1/package-lock.json")
  mkdir -p "$copy"
  tar -C "$1" --exclude node_modules --exclude '*.go' -cf - . | tar -C "$copy" -xf -
  if [[ ! -e $copy/.complete ]]; then
    PATH=$(node_directory):$PATH
    echo "Installing the npm packages of $1" >&2
    (cd "$copy" && npm ci --ignore-scripts --no-audit --no-fund >&2 && touch .complete)
  fi
  echo "$copy"
}

case ${1:-} in
node) node_directory ;;
python) conda python=3.12 mcp=1.28.1 fastmcp=3.1.0 ;;
npm) npm_project "$(cd "${2:?name the directory of an npm project}" && pwd)" ;;
*) echo "Usage: install.sh node | python | npm PROJECT" >&2; exit 2 ;;
esac
