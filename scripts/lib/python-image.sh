# shellcheck shell=bash
# localhost/python:dev, a user's image for the tests: bash, git, Python and pytest, and nothing of edgepool.
# Like Docker Hub's python, it runs as root, has no WORKDIR, and its command is python3.
# localhost/sandbox:dev has the same files, and like E2B's image it runs as `user` in /home/user.

# shellcheck source=scripts/lib/image.sh
source "$(dirname "${BASH_SOURCE[0]}")/image.sh"

# Named after this file's content, so that a change to the recipe builds it again.
PYTHON_ARCHIVE=$CACHE/python-image-$(cksum <"${BASH_SOURCE[0]}" | cut -d ' ' -f 1).tar
SANDBOX_ARCHIVE=${PYTHON_ARCHIVE/python-image/sandbox-image}

need_python_archive() {
  [[ ! -e $PYTHON_ARCHIVE ]] || return 0
  mkdir -p "$CACHE"
  local archives=("$PYTHON_ARCHIVE.$$" "$SANDBOX_ARCHIVE.$$")
  if has apt-get; then
    step "Building localhost/python:dev from Debian's packages into $CACHE" python_from_debian "${archives[@]}"
  else
    step "Building localhost/python:dev with Docker into $CACHE" python_from_docker "${archives[@]}"
  fi
  mv "$SANDBOX_ARCHIVE.$$" "$SANDBOX_ARCHIVE"
  mv "$PYTHON_ARCHIVE.$$" "$PYTHON_ARCHIVE"
}

# `step` turns `set -e` off, hence the chains of &&.
python_from_debian() (
  work=$(mktemp -d) && root=$work/root || exit
  trap 'rm -rf "$work"' EXIT
  umask 022
  env='"Env": ["PATH=/usr/local/bin:/usr/bin", "LANG=C.UTF-8"]'
  mkdir -p "$work/partial" "$root"/{etc,home/user,root,tmp,usr/{bin,sbin,lib,lib64}} &&
    ln -s usr/{bin,sbin,lib,lib64} "$root" && chmod 1777 "$root/tmp" &&
    # In the archive, every file belongs to root.
    chmod 777 "$root/home/user" &&
    printf '%s\n' root:x:0:0:root:/root:/bin/bash user:x:1000:1000::/home/user:/bin/bash >"$root/etc/passwd" &&
    printf '%s\n' root:x:0: user:x:1000: >"$root/etc/group" &&
    private_apt update &&
    # With no package counted as installed, apt fetches every dependency.
    private_apt install --yes --download-only --no-install-recommends -o Dir::State::status=/dev/null \
      -o "Dir::Cache::archives=$work" bash coreutils dash git grep python3-pytest sed tar &&
    # Perl is a third of the size, and only git's rarer commands use it.
    rm -f "$work"/{perl,libperl,liberror-perl}*.deb || exit
  for package in "$work"/*.deb; do
    dpkg --fsys-tarfile "$package" | tar -xf - -C "$root" --keep-directory-symlink || exit
  done
  rm -rf "$root"/usr/share/{doc,info,locale,man} "$root"/usr/lib/*/gconv &&
    ln -s python3 "$root/usr/bin/python" && add_busybox "$root/usr/bin" &&
    # Without bytecode, each start of pytest would compile it. The archive keeps no times to check it against.
    "$root/usr/bin/python3" -E -m compileall -qf --invalidation-mode unchecked-hash -s "$root" -p / "$root"/usr/lib/python3* &&
    image_of "$root" python "$env"', "Cmd": ["python3"]' >"$1" &&
    image_of "$root" sandbox "$env"', "User": "1000:1000", "WorkingDir": "/home/user"' >"$2"
)

python_from_docker() {
  printf 'FROM python:3.13-slim\nRUN apt-get update && apt-get install --yes git && pip install pytest\n' |
    docker build --tag localhost/python:dev - && docker save --output "$1" localhost/python:dev &&
    printf 'FROM localhost/python:dev\nRUN useradd --create-home --uid 1000 user\nUSER 1000:1000\nWORKDIR /home/user\n' |
    docker build --tag localhost/sandbox:dev - && docker save --output "$2" localhost/sandbox:dev
}
