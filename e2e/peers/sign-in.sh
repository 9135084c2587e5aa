#!/bin/sh
# A client for the conformance suite's auth scenarios: a person who calls a tool, and runs `sluice login` when Sluice says to.
set -eu
case $MCP_CONFORMANCE_SCENARIO in
auth/dpop* | auth/enterprise-* | auth/wif-*) exit 1 ;; # extensions that Sluice lacks
auth/*) ;;
*) exit 1 ;; # see through-sluice.sh
esac
SLUICE_HOME=$(mktemp -d "$HOME/home.XXXXXX")
BROWSER="curl --silent --location --noproxy * --output /dev/null"
export SLUICE_HOME BROWSER

given() { node -e 'process.stdout.write(JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT)[process.argv[1]])' "$1"; }
client() {
	export PROOF ID
	ID=$(given client_id) PROOF=$(given "$2")
	auth="client_id: '\${ID}', $1: '\${PROOF}', grant: $3"
}
auth=
case $MCP_CONFORMANCE_SCENARIO in
auth/basic-cimd) auth='client_metadata_url: "https://conformance-test.local/client-metadata.json"' ;;
auth/pre-registration) client client_secret client_secret authorization_code ;;
auth/client-credentials-basic) client client_secret client_secret client_credentials ;;
auth/client-credentials-jwt) client private_key private_key_pem client_credentials ;;
esac
printf 'servers: {scenario: {url: "%s", auth: {%s}}}\npolicy: {default: allow}\n' "$1" "$auth" >"$SLUICE_HOME/sluice.yaml"

# The person is patient, so it is Sluice that has to stop asking.
for _ in 1 2 3 4 5 6; do
	if said=$(sluice call scenario/test-tool 2>&1); then exit; fi
	echo "$said" >&2
	case $said in
	*"sluice login scenario"*) sluice login scenario || case $MCP_CONFORMANCE_SCENARIO in
		auth/authorization-server-migration) ;; # it moves as soon as the first login is used
		*) exit 1 ;;
		esac ;;
	*) exit 1 ;;
	esac
done
exit 1
