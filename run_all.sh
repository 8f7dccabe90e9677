#!/usr/bin/env bash
set -euo pipefail

usage() {
  cat <<'END'
Sets up .venv beside this script when needed, then runs lamfa-jax.

  ./run_all.sh                  the paper's grid: 5 languages by 3 models, with tables and figures
  ./run_all.sh grid FLAGS...    a part of it, or more, as in --seeds=0,1,2; grid --help lists them
  ./run_all.sh FLAGS...         one model, as in --dataset=div3 --model=lstm; --help lists them
  ./run_all.sh test [ARGS...]   the tests; ARGS go to pytest
  ./run_all.sh install          set up only

With a flag that only the grid has, the word grid may be left out.
PYTHON=/path/to/python picks the interpreter of a new .venv.
END
}

fail() {
  echo "run_all.sh: $*" >&2
  exit 2
}

script=${BASH_SOURCE[0]}
while [[ -L $script ]]; do
  target=$(readlink "$script")
  [[ $target == /* ]] && script=$target || script=$(dirname "$script")/$target
done
root=$(CDPATH='' cd -- "$(dirname -- "$script")" && pwd)
venv=$root/.venv
python=$venv/bin/python
installed=$venv/requirements.installed # A copy of what the last finished install read.
unfinished=$venv/install.unfinished

is_recent() {
  "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
}

find_python() {
  if [[ -n ${PYTHON:-} ]]; then
    is_recent "$PYTHON" || fail "PYTHON=$PYTHON is not Python 3.11 or later"
    echo "$PYTHON"
    return
  fi
  for name in python3 python3.13 python3.12 python3.11 python; do
    # Inside an activated .venv the name leads to the very files that are about to be replaced.
    if is_recent "$name"; then
      "$name" -c 'import sys; print(getattr(sys, "_base_executable", sys.executable))'
      return
    fi
  done
  fail "Python 3.11 or later is needed, and none is on PATH; name one with PYTHON=/path/to/python"
}

# pygraphviz's Linux wheel holds Graphviz, but not these libraries, which a slim container lacks.
install_graphviz_libraries() {
  local packages=(libexpat1 libglib2.0-0 libxext6 libxrender1)
  "$python" -c 'import pygraphviz' 2>/dev/null && return
  if [[ $EUID == 0 ]] && command -v apt-get >/dev/null; then
    echo "Installing ${packages[*]}, for Graphviz" >&2
    apt-get update -qq >&2 &&
      DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${packages[@]}" >/dev/null && return
  fi
  echo "run_all.sh: there will be no diagrams until you install ${packages[*]}" >&2
}

install() {
  if [[ ! -e $unfinished ]] && cmp -s "$root/requirements.txt" "$installed" && is_recent "$python"; then
    return
  fi
  # An interrupted pip can leave a package half written, so that install starts again.
  if [[ -e $unfinished ]] || ! is_recent "$python" || ! "$python" -m pip --version &>/dev/null; then
    base=$(find_python)
    echo "Making $venv" >&2
    "$base" -m venv --clear "$venv" >&2 ||
      fail "could not make $venv; on Debian and Ubuntu, install the package python3-venv"
  fi
  echo "Installing requirements.txt; this takes a minute or two, once" >&2
  touch "$unfinished"
  "$python" -m pip install --quiet --disable-pip-version-check -r "$root/requirements.txt" >&2 ||
    fail "the install failed; run the same command to try again"
  install_graphviz_libraries
  cp "$root/requirements.txt" "$installed"
  rm "$unfinished"
}

is_for_grid() {
  local only='^--?(languages|models|seeds|sgd|ablations|shard|tables_only|page)(=|$)'
  for argument; do
    [[ $argument =~ $only ]] && return
  done
  (($# == 0))
}

case ${1:-} in
  '' | -* | grid | test | install) ;;
  help) usage && exit ;;
  *) usage >&2 && fail "unknown command '$1'" ;;
esac

# Runs that start together wait for one install, where the system has flock.
{
  flock 9 2>/dev/null || true
  install
} 9<"$root/requirements.txt"

case ${1:-} in
  install) ;;
  test)
    cd "$root"
    exec "$python" -m pytest "${@:2}"
    ;;
  *)
    program=experiments.main
    if [[ ${1:-} == grid ]]; then
      program=experiments.paper
      shift
    elif is_for_grid "$@"; then
      program=experiments.paper
    fi
    # Paths in flags stay relative to the caller's folder, and -P keeps that folder's own
    # `experiments` from hiding ours.
    PYTHONPATH=$root${PYTHONPATH:+:$PYTHONPATH} exec "$python" -P -m "$program" "$@"
    ;;
esac
