# `make test-kubernetes` builds the image, installs the chart into a real API server, and runs its
# pods from the image's root. It needs root and micromamba, and takes minutes. The servers run in a
# network namespace that has only loopback.

KUBERNETES_TOOLS ?= build/kubernetes-tools
IMAGE_FOLDER ?= $(BUILD)/image

.PHONY: test-kubernetes unpacked-image
test-kubernetes: $(BUILD)/castor unpacked-image $(KUBERNETES_TOOLS)/bin/promtool
	@$(TEST_ENV) KUBERNETES_TOOLS=$(abspath $(KUBERNETES_TOOLS)) CASTOR_IMAGE=$(abspath $(IMAGE_FOLDER)) \
	    unshare --net sh -ec 'ip link set lo up; \
	        $(PYTHON) scripts/run_tests.py tests/e2e/kubernetes/slow_chart.py'

unpacked-image:
	@scripts/install-packages test root image
	scripts/kubernetes/unpack-image $(IMAGE_FOLDER)

# Installing Debian's package of promtool would start a Prometheus server, so it is only unpacked.
$(KUBERNETES_TOOLS)/bin/promtool:
	micromamba create --yes --quiet --prefix $(abspath $(KUBERNETES_TOOLS)) --channel conda-forge \
	    kubernetes-server kubernetes-client kubernetes-helm etcd
	cd $(KUBERNETES_TOOLS) && apt-get download prometheus && \
	    dpkg-deb --fsys-tarfile prometheus_*.deb | tar -x --strip-components=2 ./usr/bin/promtool && \
	    rm prometheus_*.deb
