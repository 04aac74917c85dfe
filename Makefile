# Each target installs what it lacks through .ci/install.

SHELL := bash

# Where .ci/install puts Go on a machine whose own is missing or too old.
export YARNFS_GOROOT := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/yarnfs-tools/go$(shell sed -n 's/^go //p' go.mod)
export PATH := $(YARNFS_GOROOT)/bin:$(PATH):/usr/sbin:/sbin

VERSION ?= $(shell packaging/version)
PREFIX ?= /usr/local
ARCHS ?= amd64 arm64
TEST_TIMEOUT ?= 30m
FUZZ_TIME ?= 10s
SOAK_TIME ?= 15m
# How many packages soak at once. Several start a Hadoop cluster, so each needs about 8 GB of memory.
SOAK_JOBS ?= 1
# For example: make bench BENCH_FLAGS='-run zip -rounds 9'
BENCH_FLAGS ?=

GOLANGCI_VERSION := 2.12.2
GOLANGCI := bin/tools/golangci-lint-$(GOLANGCI_VERSION)/bin/golangci-lint
NFPM_VERSION := v2.48.0
NFPM := bin/tools/nfpm-$(NFPM_VERSION)/nfpm

GO_BUILD = CGO_ENABLED=0 go build -trimpath -ldflags '-X main.version=$(VERSION)'

# Debug tables and inlining are half of the compiler's time, and of use to the tests only in the archives' loops.
# Go's own flate only packs the tests' inputs, and that takes minutes under the race detector.
MODULE := github.com/yarnfs/yarnfs
TEST_GCFLAGS := -gcflags=all=-dwarf=false '-gcflags=$(MODULE)/...=-dwarf=false -l' \
	-gcflags=$(MODULE)/internal/archive/...=-dwarf=false '-gcflags=compress/flate=-dwarf=false -race=false'
# By default the detector maps new memory for each large buffer, and then spends much of its time in page faults.
RACE_OPTIONS := clear_shadow_mmap_threshold=67108864 atexit_sleep_ms=0

MVN := MAVEN_OPTS="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC $$MAVEN_OPTS" mvn -B -q -f nmagent/hadoop/pom.xml
PLUGIN := bin/yarnfs-hadoop.jar

.PHONY: build install package plugin test soak lint demo bench fuzz clean
# Two installs at once would fight over the package manager's lock.
.NOTPARALLEL:

build:
	@.ci/install go
	$(GO_BUILD) -o bin/yarnfs ./cmd/yarnfs

# The binary alone. install unlinks the old one, which a mount may be running.
install: build
	install -D bin/yarnfs '$(DESTDIR)$(PREFIX)/bin/yarnfs'

package: $(NFPM) $(PLUGIN)
	@.ci/install go
	rm -rf dist
	for arch in $(ARCHS); do GOOS=linux GOARCH=$$arch $(GO_BUILD) -o bin/linux-$$arch/yarnfs ./cmd/yarnfs || exit; done
	packaging/build $(NFPM) '$(VERSION)' $(ARCHS)

$(NFPM):
	@.ci/install go
	GOBIN='$(CURDIR)/$(@D)' go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)

plugin: $(PLUGIN)

# The folders are listed too, so that a deleted source counts as a change.
$(PLUGIN): nmagent/hadoop/pom.xml $(shell find nmagent/hadoop/src/main)
	@.ci/install hadoop
	$(MVN) -Dmaven.test.skip package
	install -D -m 644 nmagent/hadoop/target/yarnfs-hadoop.jar $@.new
	mv $@.new $@

# Many tests mostly wait, so more packages run at once than there are cores. make lint runs vet.
test:
	@.ci/install go fuse disks race archives hadoop kerberos browser systemd promtool docker
	$(MVN) test
	GOFLAGS="$(TEST_GCFLAGS) $$(go env GOFLAGS)" GORACE='$(RACE_OPTIONS)' \
		go test -race -vet=off -p $$(($$(nproc) + 1)) -timeout $(TEST_TIMEOUT) ./...

# The long forms of the tests that have one. Each test bounds itself.
soak:
	@.ci/install go fuse disks archives hadoop kerberos browser systemd promtool docker rpm qemu slurm
	YARNFS_SOAK=$(SOAK_TIME) go test -v -count 1 -p $(SOAK_JOBS) -timeout 0 \
		$$(grep -rl --include='*_test.go' '"$(MODULE)/internal/testing/soak"' . | xargs dirname | sort -u)

# With the same flags, the linter and the tests share one compilation of each package.
lint: $(GOLANGCI)
	@.ci/install go race lint hadoop
	GOGC=400 GOMEMLIMIT=4GiB GOFLAGS="-race $(TEST_GCFLAGS) $$(go env GOFLAGS)" $(GOLANGCI) run
	git grep --untracked -lzE '^#!.*\b(ba)?sh\b' -- ':!*.go' ':!*.md' | xargs -0 shellcheck
	go mod tidy -diff
	$(MVN) checkstyle:check

# Compiling it takes minutes, so conda-forge's build is used where micromamba is at hand.
$(GOLANGCI):
	@.ci/install go
ifneq ($(shell command -v micromamba),)
	micromamba create -qy --override-channels -c conda-forge -p '$(abspath $(@D)/..)' golangci-lint=$(GOLANGCI_VERSION)
else
	GOBIN='$(abspath $(@D))' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_VERSION)
endif

demo: build
	@.ci/install fuse
	tests/demo/run bin/yarnfs

bench: build
	@.ci/install fuse archives hadoop docker
	go run ./tests/bench -yarnfs bin/yarnfs $(BENCH_FLAGS)

# go test fuzzes one target at a time.
fuzz:
	@.ci/install go archives
	@grep -rHoE --include='*_test.go' '^func Fuzz\w*' . | while IFS=': ' read -r file _ target; do \
		echo "$$target ($$file)"; \
		go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZ_TIME) -fuzzminimizetime 1s "$$(dirname "$$file")" || exit; \
	done

clean:
	rm -rf bin dist nmagent/hadoop/target
