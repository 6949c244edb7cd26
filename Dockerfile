ARG GO_IMAGE=docker.io/library/golang:1.26-bookworm
ARG DEBIAN_IMAGE=docker.io/library/debian:bookworm-slim

# The filesystem tools and the libraries that they load, with no shell or package manager.
FROM ${DEBIAN_IMAGE} AS tools
RUN apt-get update \
 && apt-get install --yes --no-install-recommends e2fsprogs xfsprogs \
 && rm -rf /var/lib/apt/lists
RUN programs=$(for name in e2fsck resize2fs mkfs.xfs xfs_repair; do command -v $name || exit; done) \
 && libraries=$(ldd $programs | grep -o '/lib[^ ]*' | sort -u) \
 && mkdir -p /out/usr/bin /out/tmp \
 && cp --dereference $programs /out/usr/bin \
 && cp --dereference --parents $libraries /usr/share/xfsprogs/mkfs/lts_5.10.conf \
      /usr/share/doc/*/copyright /out

FROM --platform=$BUILDPLATFORM ${GO_IMAGE} AS build
ARG TARGETARCH
ARG VERSION=dev
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    for program in driver:berth controller:berth-controller; do \
      CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -o "/out/${program#*:}" \
        -ldflags "-s -w -X github.com/berth-csi/berth/internal/version.Version=$VERSION" "./cmd/${program%:*}" || exit; \
    done

FROM scratch
COPY --from=tools /out /
COPY --from=build /out /usr/bin
ENV PATH=/usr/bin
LABEL org.opencontainers.image.title=Berth org.opencontainers.image.licenses=Apache-2.0
ENTRYPOINT ["berth"]
