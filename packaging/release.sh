#!/usr/bin/env bash
# Builds the release archives, the Debian packages and their checksums into dist/, or $DIST.
# Needs Go, git, GNU tar, zip and dpkg-deb. One commit gives the same bytes each time.
set -euo pipefail
umask 022

if ! [[ ${1:-} =~ ^v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.]+)?$ ]]; then
  echo "usage: $0 vX.Y.Z [OS/ARCH]..." >&2
  exit 2
fi
version=$1
shift
[ $# -gt 0 ] || set -- linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64

root=$(cd "$(dirname "$0")/.." && pwd)
dist=$(realpath -m "${DIST:-$root/dist}")
cd "$root"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$dist" "$work/out"
SOURCE_DATE_EPOCH=$(git log -1 --format=%ct)
export SOURCE_DATE_EPOCH TZ=UTC

build() { # OS ARCH FOLDER
  CGO_ENABLED=0 GOOS=$1 GOARCH=$2 go build -trimpath -ldflags "-s -w -X sluice/internal/mcp.release=$version" -o "$3/" ./cmd/sluice
}

debian() { # ARCH FOLDER
  local tree=$work/deb-$1 number=${version#v}
  install -D "$2/sluice" "$tree/usr/bin/sluice"
  while read -r from to; do install -D -m 644 "$2/$from" "$tree/usr/$to"; done <<FILES
sluice.service lib/systemd/system/sluice.service
sluice.sysusers lib/sysusers.d/sluice.conf
sluice.schema.json share/sluice/sluice.schema.json
completions/sluice.bash share/bash-completion/completions/sluice
completions/sluice.zsh share/zsh/vendor-completions/_sluice
completions/sluice.fish share/fish/vendor_completions.d/sluice.fish
LICENSE share/doc/sluice/copyright
README.md share/doc/sluice/README.md
FILES
  cp -r "$2/docs" "$2/examples" "$2/CHANGELOG.md" "$tree/usr/share/doc/sluice/"
  mkdir "$tree/DEBIAN"
  cat >"$tree/DEBIAN/control" <<CONTROL
Package: sluice
Version: ${number/-/\~}
Architecture: $1
Maintainer: $(git log -1 --format='%cn <%ce>')
Installed-Size: $(du -sk --apparent-size "$tree/usr" | cut -f1)
Recommends: ca-certificates
Section: net
Priority: optional
Description: gateway between AI agents and their MCP tools
 Sluice pins each tool's definition, applies a policy to each call, holds
 risky calls for a person, and records them all in a signed ledger.
CONTROL
  dpkg-deb --root-owner-group -Zxz --build "$tree" "$work/out/sluice_${number}_$1.deb" >/dev/null
}

build "$(go env GOHOSTOS)" "$(go env GOHOSTARCH)" "$work/native"
mkdir -p "$work/common/completions"
for shell in bash zsh fish powershell; do
  "$work/native/sluice" completion $shell >"$work/common/completions/sluice.${shell/powershell/ps1}"
done
"$work/native/sluice" schema >"$work/common/sluice.schema.json"
git ls-files -z LICENSE README.md CHANGELOG.md docs examples ':!*.go' | xargs -0 cp --parents -t "$work/common"

for target; do
  os=${target%/*} arch=${target#*/}
  name=sluice_${version#v}_${os}_$arch
  cp -r "$work/common" "$work/$name"
  build "$os" "$arch" "$work/$name"
  if [ "$os" = linux ]; then
    cp packaging/sluice.service packaging/sluice.sysusers "$work/$name"
    debian "$arch" "$work/$name"
  fi
  find "$work/$name" -exec touch -d "@$SOURCE_DATE_EPOCH" {} +
  if [ "$os" = windows ]; then
    (cd "$work" && find "$name" -type f | sort | zip -qX -@ "out/$name.zip")
  else
    tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner -czf "$work/out/$name.tar.gz" "$name"
  fi
done
(cd "$work/out" && sha256sum sluice_* | tee SHA256SUMS && mv -- * "$dist")
