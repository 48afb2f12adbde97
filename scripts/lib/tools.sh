# shellcheck shell=bash
# Each need_* puts a tool on PATH: the machine's own if it is good enough, else a copy in the per-user cache.

# shellcheck source=scripts/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

RUST_MINIMUM=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$ROOT/Cargo.toml")
RUST_FROM_CONDA=1.96.0
NODE_MINIMUM=22.19
WORKER_BUILD=0.8.7
WASM_BINDGEN_RELEASES=${EDGEPOOL_WASM_BINDGEN_RELEASES-https://github.com/wasm-bindgen/wasm-bindgen/releases/download}
SCHEMATHESIS=4.32.5
E2B_PYPI=2.68.0
E2B_PYPI_OLD=2.31.0
WASM_TARGET=wasm32-unknown-unknown
# This machine's, as container images name it.
# shellcheck disable=SC2034 # Other files use it.
ARCHITECTURE=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')

is_cached() { [[ -e $CACHE/$1/.ready ]]; }

# from_conda FOLDER ADVICE PACKAGE...: installs once. ADVICE says what to install where there is no micromamba.
from_conda() {
  local folder=$1 advice=$2
  shift 2
  is_cached "$folder" && return
  has micromamba || die "install $advice; or install micromamba, and this script fetches it for you"
  rm -rf "${CACHE:?}/$folder"
  step "Installing $folder from conda-forge into $CACHE" \
    micromamba create --yes --prefix "$CACHE/$folder" --override-channels --channel conda-forge "$@"
  touch "$CACHE/$folder/.ready"
}

# use_conda FOLDER ADVICE PACKAGE...
use_conda() {
  from_conda "$@"
  export PATH=$CACHE/$1/bin:$PATH
}

# has_version PROGRAM VERSION
has_version() { [[ " $("$1" --version 2>/dev/null) " == *" $2 "* ]]; }

# use_crate CRATE VERSION BINARY [CARGO_INSTALL_OPTION...]
use_crate() {
  local crate=$1 version=$2 binary=$3 folder=$3-$2
  shift 3
  has_version "$binary" "$version" && return
  if ! is_cached "$folder"; then
    # An optimised build of these tools takes several times as long.
    step "Compiling $binary $version into $CACHE (once, a few minutes)" \
      cargo install --debug --config profile.dev.debug=false --config profile.dev.incremental=false \
      --force --root "$CACHE/$folder" --bin "$binary" "$@" "$crate@$version"
    touch "$CACHE/$folder/.ready"
  fi
  export PATH=$CACHE/$folder/bin:$PATH
}

rust_is_recent() { has cargo && at_least "$(rustc --version 2>/dev/null | cut -d ' ' -f 2)" "$RUST_MINIMUM"; }
rust_has_target() { [[ -d $(rustc --print target-libdir --target "$1") ]]; }

# Succeeds if the toolchain has the target, or rustup can add it.
add_rust_target() {
  rust_has_target "$1" && return
  [[ $(command -v rustc) != "$CACHE"/* ]] && has rustup || return
  say "Adding $1 to your Rust toolchain with rustup"
  rustup target add "$1" >/dev/null 2>&1 && rust_has_target "$1" && return
  say "rustup could not add it"
  return 1
}

need_rust() {
  local folder=rust-$RUST_FROM_CONDA
  if rust_is_recent; then
    rust_has_target $WASM_TARGET && return
    ! is_cached $folder && add_rust_target $WASM_TARGET && return
  fi
  use_conda $folder "Rust $RUST_MINIMUM or later with the $WASM_TARGET target (https://rustup.rs)" \
    "rust=$RUST_FROM_CONDA" "rust-std-$WASM_TARGET=$RUST_FROM_CONDA"
}

need_node() {
  has node && at_least "$(node --version | tr -d v)" $NODE_MINIMUM && return
  use_conda node-24 "Node.js $NODE_MINIMUM or later (https://nodejs.org)" nodejs=24
}

need_node_modules() {
  local stamp=$ROOT/node_modules/.installed-from wanted
  need_node
  wanted=$(cksum <"$ROOT/package-lock.json")
  if [[ $(cat "$stamp" 2>/dev/null) != "$wanted" ]]; then
    rm -f "$stamp"
    # Not `npm ci`, which would delete the wrangler that may be running this script.
    step "Installing the npm packages" npm install --no-save --prefix "$ROOT"
    echo "$wanted" >"$stamp"
  fi
  export PATH=$ROOT/node_modules/.bin:$PATH
}

need_shellcheck() { has shellcheck || use_conda shellcheck "ShellCheck (https://www.shellcheck.net)" shellcheck; }

# Not from conda-forge, whose package lacks promtool. Newer releases of Debian have that in a package of its own.
need_prometheus() {
  local program
  for program in prometheus promtool; do
    has $program && continue
    has apt-get || return 1
    from_debian $program
    export PATH=$PATH:$CACHE/$program/usr/bin
  done
}

# download_wasm_bindgen VERSION: puts its makers' build where use_crate looks, which saves compiling it.
download_wasm_bindgen() {
  local folder=wasm-bindgen-cli-$1 system=unknown-linux-musl archive
  if [[ -z $WASM_BINDGEN_RELEASES ]] || is_cached "$folder" || has_version wasm-bindgen "$1"; then return; fi
  [[ $(uname) != Darwin ]] || system=apple-darwin
  archive=$WASM_BINDGEN_RELEASES/$1/wasm-bindgen-$1-$(uname -m | sed s/arm64/aarch64/)-$system.tar.gz
  say "Downloading $archive"
  mkdir -p "$CACHE/$folder/bin"
  if curl --fail --location --silent --show-error --connect-timeout 10 --max-time 300 "$archive" |
    tar -xzf - -C "$CACHE/$folder/bin" --strip-components=1 2>/dev/null &&
    has_version "$CACHE/$folder/bin/wasm-bindgen" "$1"; then
    touch "$CACHE/$folder/.ready"
  else
    say "That gave no wasm-bindgen $1 that runs here"
  fi
}

# worker-build, and the tools that it calls. With --no-opt it needs no wasm-opt.
need_worker_build() {
  local bindgen crate optimised=()
  bindgen=$(sed -n '/^name = "wasm-bindgen"$/{n;s/version = "\(.*\)"/\1/p;}' "$ROOT/Cargo.lock")
  need_rust
  need_node_modules
  # Cloudflare publishes no build of it.
  use_crate worker-build $WORKER_BUILD worker-build --locked
  download_wasm_bindgen "$bindgen"
  # wasm-bindgen spends its time in these crates, and is four times as fast with them at opt-level 1.
  for crate in walrus wasmparser wasm-encoder wasm-bindgen-cli-support hashbrown; do
    optimised+=(--config "profile.dev.package.$crate.opt-level=1")
  done
  use_crate wasm-bindgen-cli "$bindgen" wasm-bindgen "${optimised[@]}"
  export WASM_BINDGEN_BIN=wasm-bindgen ESBUILD_BIN=esbuild
}

# from_debian PACKAGE: unpacks it into $CACHE/PACKAGE. The system's packages, lists and services stay as they are.
from_debian() {
  is_cached "$1" && return
  has apt-get || die "this needs Debian's $1 package, and the machine has no apt-get"
  step "Unpacking Debian's $1 into $CACHE" unpack_debian "$1"
  touch "$CACHE/$1/.ready"
}

unpack_debian() (
  private_apt update && cd "$CACHE/apt" && rm -f "$1"_*.deb &&
    private_apt download "$1" && dpkg -x "$1"_*.deb "$CACHE/$1" && rm "$1"_*.deb
)

# apt-get with its lists in the cache, so that it needs no root.
private_apt() {
  mkdir -p "$CACHE/apt/lists/partial" &&
    apt-get -o "Dir::State::Lists=$CACHE/apt/lists" -o "Dir::Cache=$CACHE/apt" -o Debug::NoLocking=true "$@"
}

# Sets BUSYBOX to a static BusyBox.
need_busybox() {
  BUSYBOX=$(command -v busybox) && ! ldd "$BUSYBOX" >/dev/null 2>&1 && return
  from_debian busybox-static
  BUSYBOX=$(find "$CACHE/busybox-static" -type f -path '*/bin/busybox')
}

need_nginx() {
  has nginx && return
  if has apt-get; then
    from_debian nginx
    export PATH=$CACHE/nginx/usr/sbin:$PATH
  else
    use_conda nginx-conda "nginx (https://nginx.org)" nginx
  fi
}

# Sets CHROMIUM. Debian's package must be installed system-wide, so this installs it only when run as root.
# The headless shell comes first: it draws no toolbar, which halves the tests' CPU time.
need_chromium() {
  local name
  for name in "${CHROMIUM:-}" chromium-headless-shell chromium chromium-browser google-chrome \
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"; do
    CHROMIUM=$(command -v "$name") && export CHROMIUM && return
  done
  ((EUID == 0)) && has apt-get || return 1
  step "Installing Chromium system-wide with apt-get" sh -c \
    'apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends chromium-headless-shell fonts-dejavu-core'
  CHROMIUM=$(command -v chromium-headless-shell) && export CHROMIUM
}

# from_pypi FOLDER PACKAGE...: installs once, into a virtual environment of its own.
from_pypi() {
  local folder=$1
  shift
  is_cached "$folder" && return
  has python3 || die "install Python 3.10 or later (https://www.python.org)"
  python3 -m venv --clear "$CACHE/$folder"
  step "Installing $folder from PyPI into $CACHE" "$CACHE/$folder/bin/pip" install "$@"
  touch "$CACHE/$folder/.ready"
}

need_schemathesis() {
  from_pypi "schemathesis-$SCHEMATHESIS" "schemathesis==$SCHEMATHESIS"
  export PATH=$CACHE/schemathesis-$SCHEMATHESIS/bin:$PATH
}

# Sets EDGEPOOL_E2B_PYTHONS to one interpreter for each version of E2B's SDK, separated by colons.
need_e2b_for_python() {
  local old=e2b-$E2B_PYPI_OLD new=e2b-$E2B_PYPI
  from_pypi "$old" "e2b==$E2B_PYPI_OLD"
  from_pypi "$new" "e2b==$E2B_PYPI"
  export EDGEPOOL_E2B_PYTHONS=$CACHE/$old/bin/python:$CACHE/$new/bin/python
}

# Puts a pytest on PATH that has LangChain's and Inspect AI's suites for sandboxes. They need Python 3.12.
need_sandbox_suites() {
  local packages=("e2b==$E2B_PYPI" langchain-tests==1.1.9 langchain-e2b==0.0.6 inspect-ai==0.3.298 inspect-sandboxes==0.6.1)
  local folder
  folder=sandbox-suites-$(cksum <<<"${packages[*]}" | cut -d ' ' -f 1)
  if ! has python3 || ! at_least "$(python3 --version | cut -d ' ' -f 2)" 3.12; then
    use_conda python-3.12 "Python 3.12 or later (https://www.python.org)" python=3.12
  fi
  from_pypi "$folder" "${packages[@]}"
  export PATH=$CACHE/$folder/bin:$PATH
}
