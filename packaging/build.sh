#!/usr/bin/env bash
# Builds the packages and their checksums. Each variable below narrows or redirects the build:
#   ARCHES=amd64 FORMATS=deb packaging/build.sh
set -euo pipefail
cd "$(dirname "$0")/.."
: "${PROGRAMS:=nodecast nodecast-agent}" "${ARCHES:=amd64 arm64}" "${FORMATS:=deb rpm tar.gz}" "${DIST:=dist}"
: "${VERSION:=$(git describe --tags --always --dirty 2>/dev/null || echo unknown)}"
: "${SOURCE_DATE_EPOCH:=$(git log -1 --format=%ct 2>/dev/null || date +%s)}"
export CGO_ENABLED=0 SOURCE_DATE_EPOCH
umask 022

nfpm=github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0
ldflags="-s -w -X github.com/nodecast/nodecast/common/cli.version=$VERSION"

# Package managers must see later builds as newer: v1.2.3-rc1 becomes 1.2.3~rc1,
# v1.2.3-4-gabc becomes 1.2.3+4.gabc, and a commit before any tag 0.0.0+COUNT.COMMIT.
if [[ $VERSION =~ ^v?([0-9]+\.[0-9].*)$ ]]; then
	release=$(sed -E 's/^([0-9.]+)-(alpha|beta|rc)/\1~\2/; s/-/+/; s/-/./g' <<<"${BASH_REMATCH[1]}")
else
	release=0.0.0+$(git rev-list --count HEAD 2>/dev/null || echo 0).${VERSION//[^[:alnum:]]/.}
fi

mkdir -p "$DIST"
dist=$(realpath "$DIST")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# describe sets what differs between the programs.
describe() {
	case $name in
	nodecast)
		main=./aggregator/cmd/nodecast config=nodecast.toml example=packaging/config/nodecast.toml
		group=nodecast preinstall=share/nodecast/add-user.sh
		extras=(packaging/systemd/add-user.sh packaging/{kubernetes,slurm,prometheus,grafana})
		summary="Ranks a fleet by how likely each server is to fail"
		;;
	nodecast-agent)
		main=./agent/cmd/nodecast-agent config=agent.toml example=agent/internal/config/agent.toml
		group=root preinstall=
		extras=(packaging/kubernetes/drain-hook)
		summary="Forecasts a server's exhaustion, and rejuvenates it in time"
		;;
	*) echo "PROGRAMS: no program is named $name" >&2 && exit 2 ;;
	esac
}

fill() {
	sed "s|@NAME@|$name|g; s|@ARCH@|$arch|g; s|@RELEASE@|$release|g; s|@CONFIG@|$config|g
		s|@GROUP@|$group|g; s|@PREINSTALL@|$preinstall|g; s|@SUMMARY@|$summary|g" "$@"
}

# stage lays out all but the program itself, as it would lie under /usr/local.
stage() {
	local helper=$work/helper share=$tree/share
	mkdir -p "$tree"/{bin,lib/systemd/system} "$share"/{"$name",man/man1,doc/"$name",bash-completion/completions,zsh/site-functions,fish/vendor_completions.d}
	go build -tags manual -ldflags "$ldflags" -o "$helper" "$main"
	"$helper" manual "$share/man/man1"
	gzip -9n "$share"/man/man1/*.1
	"$helper" completion bash >"$share/bash-completion/completions/$name"
	"$helper" completion zsh >"$share/zsh/site-functions/_$name"
	"$helper" completion fish >"$share/fish/vendor_completions.d/$name.fish"
	install -m 644 "$example" "$share/doc/$name/$config"
	install -m 644 docs/*.* "$share/doc/$name"
	install -m 644 "packaging/systemd/$name.service" "$tree/lib/systemd/system"
	cp -r "${extras[@]}" "$share/$name"
	rm -f "$share/$name"/*/*_test.*
	[ ! -e "$share/$name/drain-hook" ] || mv "$share/$name"/{,kubernetes-}drain-hook
}

# tarball points the unit at /usr/local, and leaves /etc alone so that unpacking over an install keeps its config.
tarball() {
	local top=${name}_${release}_linux_$arch
	cp -r "$tree" "$work/$top"
	sed -i 's|=/usr/bin/|=/usr/local/bin/|' "$work/$top/lib/systemd/system/$name.service"
	tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" -czf "$dist/$top.tar.gz" "$top"
}

package() {
	mkdir -p "$tree/../$format"
	for script in "packaging/$format"/*; do fill "$script" >"$tree/../$format/${script##*/}"; done
	fill packaging/nfpm.yaml >"$work/nfpm.yaml"
	go -C "$tree" run "$nfpm" package --config "$work/nfpm.yaml" --packager "$format" --target "$dist" >/dev/null
}

for name in $PROGRAMS; do
	describe
	tree=$work/$name/tree
	stage
	for arch in $ARCHES; do
		GOOS=linux GOARCH=$arch go build -ldflags "$ldflags" -o "$tree/bin/$name" "$main"
		for format in $FORMATS; do
			echo "$name $release $arch $format" >&2
			case $format in
			tar.gz) tarball ;;
			deb | rpm) package ;;
			*) echo "FORMATS: choose from deb, rpm and tar.gz, not $format" >&2 && exit 2 ;;
			esac
		done
	done
done
(cd "$dist" && sha256sum nodecast* >SHA256SUMS)
