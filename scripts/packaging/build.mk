# The source archive, and the packages that are made from it, all in $(BUILD)/packages.

PACKAGES = $(abspath $(BUILD))/packages
RELEASE := sray-$(VERSION)
ARCHIVE = $(PACKAGES)/$(RELEASE).tar.gz

# The line that loads the plugin, for an admin to link into plugstack.conf.d.
.PHONY: install-fragment uninstall-fragment
install: install-fragment
install-fragment:
	echo 'optional $(abspath $(LIBDIR))/slurm/spank_ray.so' | \
		$(call install_file,644,/dev/stdin,$(DATADIR)/sray/ray.conf)

uninstall: uninstall-fragment
uninstall-fragment:
	rm -f "$(DESTDIR)$(DATADIR)/sray/ray.conf"
	[ ! -d "$(DESTDIR)$(DATADIR)/sray" ] || \
		rmdir --ignore-fail-on-non-empty "$(DESTDIR)$(DATADIR)/sray"

# An unpacked archive has no git, and there every file is a source.
list_sources = git ls-files 2>/dev/null | grep . || \
	find . \( -name .git -o -name __pycache__ -o -path ./build -o -path './$(BUILD)' \) -prune \
		-o ! -type d -printf '%P\n'
SOURCE_DATE_EPOCH ?= $(shell git log -1 --format=%ct 2>/dev/null || stat -c %Y Makefile)

.PHONY: dist deb rpm
dist:
	@mkdir -p $(PACKAGES)
	{ $(list_sources); } | LC_ALL=C sort | tar --create --gzip --file $(ARCHIVE) --files-from - \
		--transform 's|^|$(RELEASE)/|S' --mtime @$(SOURCE_DATE_EPOCH) \
		--owner 0 --group 0 --numeric-owner --mode go=u,go-w

# Slurm loads only plugins that were built for its own release, such as 24.11.
SLURM_RELEASE = $(or $(shell echo SLURM_VERSION_NUMBER | \
	$(CC) $(ALL_CPPFLAGS) -include slurm/slurm_version.h -E -P - | \
	sed -n 's/^0x\(..\)\(..\)..$$/0x\1 0x\2/p' | xargs -r printf %d.%02d), \
	$(error cannot tell Slurm's release; install its headers))
MAINTAINER = $(shell sed -n 's/^Maintainer: //p' scripts/packaging/debian/control)
fill_in = sed 's/@VERSION@/$(VERSION)/; s/@SLURM_RELEASE@/$(SLURM_RELEASE)/; \
	s/@MAINTAINER@/$(subst /,\/,$(MAINTAINER))/; s/@DATE@/$(shell \
	LC_ALL=C date -u -d @$(SOURCE_DATE_EPOCH) $1)/'

# A package's own build takes none of this one's settings.
AFRESH := env $(addprefix -u ,MAKEFLAGS MAKELEVEL BUILD DESTDIR PREFIX BINDIR LIBDIR)

deb: dist
	rm -rf $(PACKAGES)/$(RELEASE)
	tar --extract --file $(ARCHIVE) --directory $(PACKAGES)
	cp -R scripts/packaging/debian $(PACKAGES)/$(RELEASE)/
	cd $(PACKAGES)/$(RELEASE) && $(call fill_in,-R) debian/changelog.in >debian/changelog && \
		$(AFRESH) dpkg-buildpackage --build=binary --no-sign
	rm -rf $(PACKAGES)/$(RELEASE)

# On Debian, rpm's database does not know what is installed.
RPMFLAGS ?= $(if $(wildcard /etc/debian_version),--nodeps)
rpm: dist
	$(call fill_in,'+%a %b %d %Y') scripts/packaging/sray.spec.in >$(PACKAGES)/sray.spec
	$(AFRESH) rpmbuild -ba $(RPMFLAGS) --define '_topdir $(PACKAGES)/rpmbuild' \
		$(foreach folder,_sourcedir _rpmdir _srcrpmdir,--define '$(folder) $(PACKAGES)') \
		--define '_build_name_fmt %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm' \
		$(PACKAGES)/sray.spec
	rm -rf $(PACKAGES)/rpmbuild
