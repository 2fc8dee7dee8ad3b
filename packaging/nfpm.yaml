# The deb and rpm of either program. build.sh fills in the @WORDS@ and runs nfpm in the staged tree.
name: "@NAME@"
arch: "@ARCH@"
version: "@RELEASE@"
version_schema: none
release: "1"
section: admin
maintainer: The nodecast project
homepage: https://github.com/nodecast/nodecast
description: "@SUMMARY@"
umask: 0o022
contents:
  - {src: bin/@NAME@, dst: /usr/bin/@NAME@, file_info: {mode: 0o755}}
  - {src: lib/systemd/system/@NAME@.service, dst: /lib/systemd/system/@NAME@.service, packager: deb}
  - {src: lib/systemd/system/@NAME@.service, dst: /usr/lib/systemd/system/@NAME@.service, packager: rpm}
  - {src: share/man/man1/*, dst: /usr/share/man/man1/}
  - {src: share/bash-completion/completions/@NAME@, dst: /usr/share/bash-completion/completions/@NAME@}
  - {src: share/fish/vendor_completions.d/@NAME@.fish, dst: /usr/share/fish/vendor_completions.d/@NAME@.fish}
  - {src: share/zsh/site-functions/_@NAME@, dst: /usr/share/zsh/vendor-completions/_@NAME@, packager: deb}
  - {src: share/zsh/site-functions/_@NAME@, dst: /usr/share/zsh/site-functions/_@NAME@, packager: rpm}
  - {src: share/doc/@NAME@, dst: /usr/share/doc/@NAME@, type: tree}
  - {src: share/@NAME@, dst: /usr/share/@NAME@, type: tree}
  - {dst: /etc/nodecast, type: dir, file_info: {mode: 0o755}}
  - src: share/doc/@NAME@/@CONFIG@
    dst: /etc/nodecast/@CONFIG@
    type: config|noreplace
    file_info: {mode: 0o640, group: "@GROUP@"}
overrides:
  deb:
    depends: [init-system-helpers, passwd, procps]
    recommends: [dbus]
    scripts: {preinstall: "@PREINSTALL@", postinstall: ../deb/postinst, preremove: ../deb/prerm, postremove: ../deb/postrm}
  rpm:
    depends: [/usr/sbin/useradd]
    scripts: {preinstall: "@PREINSTALL@", postinstall: ../rpm/post, preremove: ../rpm/preun, postremove: ../rpm/postun}
