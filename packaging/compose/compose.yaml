# Three replicas on PostgreSQL behind HAProxy. docs/deploy.md says what to put in secrets/ and .env.
name: sluice

x-replica: &replica
  build: ../..
  restart: unless-stopped
  environment:
    SLUICE_HOME: "" # so that sluice.yaml is read from /config/sluice, and the rest stays in the volume
    XDG_CONFIG_HOME: /config
    SLUICE_PASSPHRASE_FILE: /run/secrets/passphrase
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    CONSOLE_SECRET: ${CONSOLE_SECRET:?set it in .env}
  secrets: [passphrase]
  volumes: ["./sluice:/config/sluice:ro"]
  networks: [front, store]
  depends_on:
    postgres: {condition: service_healthy}
  stop_grace_period: 45s # http.linger and http.drain

services:
  sluice1: *replica
  sluice2: *replica
  sluice3: *replica

  balancer:
    image: haproxy:3.0
    restart: unless-stopped
    ports: ["443:8443"]
    secrets: [tls]
    volumes: ["./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]
    networks:
      front: {ipv4_address: 172.28.73.2} # http.proxies

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: sluice
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [store]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, sluice]
      interval: 2s
      retries: 30

networks:
  front:
    ipam:
      config: [{subnet: 172.28.73.0/24, ip_range: 172.28.73.128/25}]
  store: {internal: true}

volumes:
  postgres:

secrets:
  passphrase: {file: secrets/passphrase}
  tls: {file: secrets/tls.pem}
