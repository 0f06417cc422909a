FROM --platform=$BUILDPLATFORM golang:1.27 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=dev
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X toolbind.dev/toolbind/internal/version.version=$VERSION" -o /toolbind ./cmd/toolbind

# The binary carries its own root certificates, so the image holds nothing else.
FROM scratch
COPY --from=build /toolbind /toolbind
USER 65532:65532
ENTRYPOINT ["/toolbind"]
