# BASE must have whatever the servers run on, such as node:24-slim for npx.
ARG BASE=debian:stable-slim

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG TARGETOS TARGETARCH VERSION=devel
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY actionpass actionpass
COPY cmd cmd
COPY internal internal
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X sluice/internal/mcp.release=$VERSION" -o /sluice ./cmd/sluice

FROM $BASE
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /sluice /usr/local/bin/
RUN useradd --uid 7345 --create-home --home-dir /var/lib/sluice sluice
USER 7345
WORKDIR /var/lib/sluice
ENV SLUICE_HOME=/var/lib/sluice/home SLUICE_NOTIFY=off
VOLUME /var/lib/sluice
EXPOSE 7345
ENTRYPOINT ["sluice"]
CMD ["serve", "--listen", "0.0.0.0:7345"]
