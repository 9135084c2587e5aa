store: postgres://sluice@postgres/sluice?sslmode=disable # on a network that only the replicas share

http:
  url: https://gate.example
  proxies: [172.28.73.2]

oidc:
  issuer: https://id.example
  scopes: [mcp]
  console:
    client_id: sluice-console
    client_secret: ${CONSOLE_SECRET}
    viewers: ["*"]
    approvers: [leads]
    admins: [platform]

telemetry:
  metrics: 0.0.0.0:9464 # not published outside the Compose networks
  logs: json

servers:
  tracker:
    url: https://tracker.example/mcp
    auth: {per_user: true}

policy:
  default: ask
  rules:
    - {name: reads, effect: allow, when: tool.readOnly}
