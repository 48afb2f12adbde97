# shellcheck shell=bash
# Container images without Docker: one layer, in the archive format that `docker load`, kind and containerd read.

# shellcheck source=scripts/lib/tools.sh
source "$(dirname "${BASH_SOURCE[0]}")/tools.sh"

# busybox_image NAME CONFIG [FILE...]: writes the archive of localhost/NAME:dev, with the files at its root, to stdout.
# CONFIG holds JSON members of the image's config. The same input gives the same bytes.
busybox_image() {
  local name=$1 config=$2 work applet
  shift 2
  need_busybox
  work=$(mktemp -d)
  mkdir -p "$work"/root/{bin,etc,tmp,work,usr/bin}
  cp "$BUSYBOX" "$work/root/bin/busybox"
  for applet in $("$BUSYBOX" --list | grep -vx busybox); do ln -s busybox "$work/root/bin/$applet"; done
  ln -s /bin/busybox "$work/root/usr/bin/env"
  (($# == 0)) || cp "$@" "$work/root/"
  chmod -R u=rwX,go=rX "$work/root"
  chmod 1777 "$work"/root/{tmp,work}
  reproducible_tar "$work/root" . >"$work/layer.tar"

  cat >"$work/config.json" <<EOF
{"os": "linux", "architecture": "$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')",
 "config": {"Env": ["PATH=/bin"], "User": "65532:65532", $config},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <"$work/layer.tar" | cut -c 1-64)"]}}
EOF
  echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"localhost/$name:dev\"], \"Layers\": [\"layer.tar\"]}]" \
    >"$work/manifest.json"
  reproducible_tar "$work" manifest.json config.json layer.tar
  rm -rf "$work"
}

reproducible_tar() { tar --sort=name --owner=0 --group=0 --numeric-owner --mtime=@0 -cf - -C "$@"; }
