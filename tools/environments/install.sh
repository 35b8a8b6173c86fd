# shellcheck shell=bash
# Sourced by the scripts in tools/. Environments live outside the checkout, each named by a hash
# of its file, so that checkouts share them and a changed file gets a new one.

PANDO_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
PANDO_CACHE=${PANDO_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/pando}

fail() {
  echo "pando: $*" >&2
  exit 1
}

require_platform() {
  local platform
  platform=$(uname -sm)
  [[ $platform == "Linux x86_64" ]] ||
    fail "this machine is $platform, but Pando builds only on Linux x86_64 (WSL 2 included)"
}

# environment NAME: prints the prefix of "build" or of tools/environments/NAME.yml, and installs
# it first if it is missing.
environment() {
  local file=$PANDO_ROOT/tools/environments/$1.yml prefix
  [[ $1 == build ]] && file=$PANDO_ROOT/environment.yml
  [[ -f $file ]] || fail "there is no environment $1 in tools/environments"
  require_platform
  [[ $PANDO_CACHE == /* && $PANDO_CACHE != *[[:space:]]* ]] ||
    fail "the toolchain cannot live in '$PANDO_CACHE'; set PANDO_CACHE to an absolute path with no spaces"
  prefix=$PANDO_CACHE/environments/$1-$(sha256sum <"$file" | cut -c1-12)
  if [[ ! -e $prefix/.complete ]]; then
    mkdir -p "$PANDO_CACHE/environments"
    (
      flock 9
      [[ -e $prefix/.complete ]] || install_environment "$1" "$file" "$prefix"
    ) 9>"$prefix.lock" >&2 || exit 1
  fi
  echo "$prefix"
}

install_environment() {
  local installer
  installer=$(type -P "${MAMBA_EXE:-micromamba}" micromamba mamba conda "${CONDA_EXE:-conda}" | head -n 1)
  [[ -n $installer ]] ||
    fail "install micromamba, mamba or conda first: https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
  echo "pando: installing the $1 environment into $3 (once)"
  rm -rf "$3"
  local create=("$installer" env create --yes --prefix "$3" --file "$2")
  if [[ -t 2 ]]; then
    "${create[@]}" || fail "could not install $2"
  elif ! "${create[@]}" >"$3.log" 2>&1; then
    tail -n 30 "$3.log"
    fail "could not install $2"
  fi
  touch "$3/.complete"
}
