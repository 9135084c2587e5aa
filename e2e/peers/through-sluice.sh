#!/bin/sh
# A client for the conformance suite: the Go SDK's own, with Sluice between it and the scenario's server.
set -eu
SLUICE_HOME=$(mktemp -d "$HOME/home.XXXXXX")
export SLUICE_HOME
printf 'servers: {scenario: {url: "%s"}}\npolicy: {default: allow}\nhttp: {anonymous: [scenario]}\n' "$1" >"$SLUICE_HOME/sluice.yaml"
sluice serve --listen 127.0.0.1:0 2>"$SLUICE_HOME/said" &
gateway=$!
trap 'kill $gateway; wait $gateway; cat "$SLUICE_HOME/said" "$SLUICE_HOME"/logs/* >&2 || true' EXIT
until url=$(grep -o 'http://.*/mcp' "$SLUICE_HOME/said"); do sleep 0.05; done
everything-client "$url/scenario"
