VERSION := $(shell sed -n 's/^appVersion: //p' deploy/chart/Chart.yaml)
IMAGE ?= localhost/berth:$(VERSION)
PLATFORM ?=
DIST ?= dist
ARGS ?=

SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.NOTPARALLEL:
export CGO_ENABLED := 0
export GOFLAGS += -trimpath

BUILD = go build -ldflags '-s -w -X github.com/berth-csi/berth/internal/version.Version=$(VERSION)'
HELM = "$$(command -v helm || echo "$$(scripts/tool.sh helm)/bin/helm")"
RENDER = $(HELM) template berth deploy/chart --namespace default --kube-version 1.32.0
TIERS := test-unit test-driver sanity test-crash test-vm test-cluster

.PHONY: help build image manifests dist lint packages test $(TIERS) soak bench demo cluster-up cluster-down

help: ## List the tasks
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-14s %s\n", $$1, $$2 }' Makefile

build: ## Build berth, berth-controller and kubectl-berth into bin/
	$(BUILD) -o bin/berth ./cmd/driver
	$(BUILD) -o bin/ ./cmd/kubectl-berth
	$(BUILD) -o bin/berth-controller ./cmd/controller

image: ## Build the image with Docker, Podman or buildah (IMAGE=name:tag PLATFORM=linux/arm64)
	@scripts/build-image.sh '$(IMAGE)' --build-arg VERSION=$(VERSION) $(PLATFORM:%=--platform %) $(ARGS)

manifests: ## Render deploy/berth.yaml from the chart
	@manifest=$$($(RENDER)) && echo "$$manifest" >deploy/berth.yaml

dist: ## Build the plugin for Linux, macOS and Windows, and package the chart, into dist/
	for platform in $(or $(PLATFORM),linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64); do \
		GOOS=$${platform%/*} GOARCH=$${platform#*/} $(BUILD) -o "$(DIST)/$${platform/\//-}/" ./cmd/kubectl-berth; \
	done
	$(HELM) package deploy/chart --destination '$(DIST)'
	cd '$(DIST)' && sha256sum */* *.tgz >SHA256SUMS

lint: packages ## Check the Go code, the scripts, the chart and deploy/berth.yaml
	"$$(scripts/tool.sh golangci-lint)/bin/golangci-lint" run ./...
	shellcheck --external-sources .ci/run scripts/*.sh test/harness/cluster/node/*.sh test/harness/vm/*.sh
	$(HELM) lint --quiet --strict --kube-version 1.32.0 deploy/chart
	@diff -u deploy/berth.yaml <(echo "$$($(RENDER))") || { echo 'deploy/berth.yaml is out of date: run make manifests'; exit 1; }

packages: ## Install the Debian packages that the tests need
	@scripts/packages.sh

test: $(TIERS) ## Run every tier below; without root, what can run

test-unit: packages ## Unit tests, under the race detector
	@CGO_ENABLED=1 scripts/test.sh -race $$(go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./... | \
		grep -Ev '/berth/(sanity|test/(cluster|crash|driver|model|move|vm))(/|$$)') $(ARGS)

test-driver: packages ## The real driver on scratch pools, the model test and moves
	@scripts/test.sh ./test/driver/... ./test/model/... ./test/move/... $(ARGS)

sanity: packages ## csi-sanity on the real driver
	@scripts/test.sh ./sanity/... $(ARGS)

test-crash: packages ## Kills and power cuts
	@scripts/test.sh ./test/crash/... $(ARGS)

test-vm: packages ## Quotas and online growth, in a virtual machine
	@scripts/test.sh ./test/vm/... $(ARGS)

test-cluster: packages ## Berth on a real three-node cluster (ARGS='-run Name')
	@scripts/test.sh -parallel 4 ./test/cluster/... $(ARGS)

soak: packages ## The long run of the ext4, crash, model and move tests
	go test -count=1 -timeout=0 -p 1 -v ./internal/linux/ext4 ./test/crash ./test/model ./test/move -long $(ARGS)

bench: packages ## Run the benchmarks (ARGS=-help)
	go run ./test/bench $(ARGS)

demo: packages ## Show six replicas with a volume each on a throwaway cluster
	@go run ./test/cmd/cluster demo

cluster-up: packages ## Start a cluster with Berth for bin/in-cluster, or reload Berth into it
	@go run ./test/cmd/cluster up

cluster-down: ## Remove that cluster
	@go run ./test/cmd/cluster down
