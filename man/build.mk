# Each name in a page's NAME section becomes a link to the page.

MAN_PAGES := $(wildcard man/*.[1-8])
man_names = sed -n '/^\.Sh NAME/,/^\.Nd/s/^\.Nm \([^ ]*\).*/\1/p'

.PHONY: install-man uninstall-man
install: install-man
install-man:
	@set -e; for page in $(MAN_PAGES); do \
		section=$${page##*.}; folder="$(DESTDIR)$(MANDIR)/man$$section"; \
		install -D -m 644 -t "$$folder" $$page; \
		for name in $$($(man_names) $$page); do \
			[ -e man/$$name.$$section ] || ln -sf $${page#man/} "$$folder/$$name.$$section"; \
		done; \
	done

uninstall: uninstall-man
uninstall-man:
	@set -e; for page in $(MAN_PAGES); do \
		section=$${page##*.}; folder="$(DESTDIR)$(MANDIR)/man$$section"; \
		rm -f "$$folder/$${page#man/}"; \
		for name in $$($(man_names) $$page); do rm -f "$$folder/$$name.$$section"; done; \
	done
