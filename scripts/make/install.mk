# The libraries, `make install` and `uninstall` with PREFIX and DESTDIR, `make dist` and `make deb`.

PREFIX ?= /usr/local
SONAME := libcastor.so.0
SHARED := libcastor.so.$(VERSION)
OBJCOPY ?= objcopy
ROOT = $(DESTDIR)$(PREFIX)

.PHONY: libraries install uninstall dist deb
libraries: $(BUILD)/$(SHARED) $(BUILD)/libcastor.a

# Its threads and nng's outlive every call, so dlclose must not unmap their code.
$(BUILD)/$(SHARED): $(LIB_OBJECTS) scripts/package/exports.map
	$(CC) $(ALL_LDFLAGS) -shared -Wl,-soname,$(SONAME) -Wl,--version-script,$(lastword $^) \
	    -Wl,-z,nodelete -o $@ $(filter %.o,$^) $(LIBS)

# One object in which only castor_* stays global, so that no internal name clashes with a user's.
# It holds CUDA's runtime, so that a program links on a host with no toolkit.
CUDA_RUNTIME = $(if $(CUDA_ROOT),-L$(CUDA_ROOT)/lib64 -lcudart_static)
$(BUILD)/libcastor.a: $(LIB_OBJECTS)
	$(LD) -r --force-group-allocation -o $(BUILD)/libcastor.o $^ $(CUDA_RUNTIME)
	$(OBJCOPY) --wildcard --keep-global-symbol='castor_*' $(BUILD)/libcastor.o
	rm -f $@
	$(AR) qcs $@ $(BUILD)/libcastor.o

# Linking this shows that the command line needs nothing but the public API.
$(BUILD)/castor-shared: $(call objects,$(CLI_SOURCES)) $(BUILD)/$(SHARED)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(LIBS)
test-programs: $(BUILD)/castor-shared

$(BUILD)/castor.1: $(BUILD)/castor scripts/package/man-page docs/castor.1.in
	scripts/package/man-page $< docs/castor.1.in >$@

$(BUILD)/castor.bash: $(BUILD)/castor
	$< completion >$@

HEADERS := $(wildcard include/castor/*.h)
SERVICES := $(wildcard scripts/systemd/*.service)
MANUAL := $(wildcard README.md docs/*.md docs/*.png docs/examples/*.c docs/examples/*.py docs/demo/*)
INSTALLED := bin/castor $(HEADERS) lib/pkgconfig/castor.pc \
             $(addprefix lib/,$(SHARED) $(SONAME) libcastor.so libcastor.a) \
             $(addprefix lib/systemd/system/,$(notdir $(SERVICES))) \
             $(addprefix share/doc/castor/,$(MANUAL)) \
             share/man/man1/castor.1 share/bash-completion/completions/castor

# Installs a file with this build's prefix, version and libraries written into it.
FILL_IN = scripts/package/fill-in "$(PREFIX)" $(VERSION) \
          "$(filter-out $(CUDA_RUNTIME),$(LIBS)) -pthread"
REFRESH_LIBRARIES = $(if $(DESTDIR),,[ "$$(id -u)" != 0 ] || ldconfig || true)

install: $(BUILD)/castor libraries $(BUILD)/castor.1 $(BUILD)/castor.bash
	install -D -m 755 $(BUILD)/castor "$(ROOT)/bin/castor"
	install -D -m 644 -t "$(ROOT)/lib" $(BUILD)/$(SHARED) $(BUILD)/libcastor.a
	ln -sf $(SHARED) "$(ROOT)/lib/$(SONAME)"
	ln -sf $(SONAME) "$(ROOT)/lib/libcastor.so"
	install -D -m 644 -t "$(ROOT)/include/castor" $(HEADERS)
	$(FILL_IN) scripts/package/castor.pc "$(ROOT)/lib/pkgconfig"
	$(foreach unit,$(SERVICES),$(FILL_IN) $(unit) "$(ROOT)/lib/systemd/system" &&) true
	$(foreach page,$(MANUAL),install -D -m 644 $(page) "$(ROOT)/share/doc/castor/$(page)" &&) true
	install -D -m 644 $(BUILD)/castor.1 "$(ROOT)/share/man/man1/castor.1"
	install -D -m 644 $(BUILD)/castor.bash "$(ROOT)/share/bash-completion/completions/castor"
	$(REFRESH_LIBRARIES)

uninstall:
	rm -f $(foreach file,$(INSTALLED),"$(ROOT)/$(file)")
	for folder in include/castor $(addprefix share/doc/castor/,docs/examples docs/demo docs) \
	              share/doc/castor; do \
	    [ ! -d "$(ROOT)/$$folder" ] || rmdir --ignore-fail-on-non-empty "$(ROOT)/$$folder"; \
	done
	$(REFRESH_LIBRARIES)

DISTRIBUTED := $(wildcard Makefile README.md pyproject.toml include src kernels proto tests bench \
                          scripts docs .ci .clang-format .clang-tidy .gitignore .mypy.ini .ruff.toml)
dist:
	@mkdir -p $(BUILD)
	tar -czf $(BUILD)/castor-$(VERSION).tar.gz --sort=name --owner=0 --group=0 --numeric-owner \
	    --exclude=__pycache__ --exclude='.*_cache' --transform 's,^,castor-$(VERSION)/,S' \
	    $(DISTRIBUTED)

deb:
	@scripts/install-packages build deb
	rm -rf $(BUILD)/deb
	@$(MAKE) $(SUBMAKE_FLAGS) -s install PREFIX=/usr DESTDIR=$(BUILD)/deb/debian/castor
	scripts/package/deb $(BUILD)/deb $(VERSION) $(BUILD)
