# Two replicas over Valkey, watched by Prometheus. Run docker/make-secrets first.
# Every port is published on loopback alone, and the store's not at all. See docs/install.md.
name: shunlu

x-replica: &replica
  build: .
  command: [serve, --config, /run/secrets/access.toml]
  environment:
    SHUNLU_ROADS: /roads
    SHUNLU_MODELS: /models
    SHUNLU_STORE: redis://:${VALKEY_PASSWORD:?run docker/make-secrets}@valkey:6379/0
    SHUNLU_LOGS__FOLDER: /var/log/shunlu
    SHUNLU_HTTP_HOST: 0.0.0.0
    SHUNLU_HTTP_PORT: "9090"
    SHUNLU_ACCESS__TLS_CERT: /run/secrets/server.pem
    SHUNLU_ACCESS__TLS_KEY: /run/secrets/server.key
    NUMBA_CACHE_DIR: /var/lib/shunlu/numba
  secrets: [access.toml, ca.pem, server.pem, server.key]
  depends_on:
    valkey: { condition: service_healthy }
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - |
        import sys, grpc
        from grpc_health.v1 import health_pb2 as pb, health_pb2_grpc
        trust = grpc.ssl_channel_credentials(open("/run/secrets/ca.pem", "rb").read())
        health = health_pb2_grpc.HealthStub(grpc.secure_channel("localhost:50051", trust))
        reply = health.Check(pb.HealthCheckRequest(), timeout=5)
        sys.exit(reply.status != reply.SERVING)
    start_period: 5m
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  # A server gives the calls in progress 30 seconds.
  stop_grace_period: 40s

x-roads: &roads
  { type: bind, source: "${ROADS:-./demo/roads}", target: /roads, read_only: true }
x-models: &models
  { type: bind, source: "${MODELS:-./demo/models}", target: /models, read_only: true }

services:
  replica-1:
    <<: *replica
    ports: ["127.0.0.1:50051:50051"]
    volumes: [*roads, *models, "state-1:/var/lib/shunlu", "logs:/var/log/shunlu"]

  replica-2:
    <<: *replica
    ports: ["127.0.0.1:50052:50051"]
    volumes: [*roads, *models, "state-2:/var/lib/shunlu", "logs:/var/log/shunlu"]

  valkey:
    image: valkey/valkey:8.1
    # The replicas refuse a store that could drop an acknowledged write. A snapshot would keep
    # deleted users.
    command: >-
      valkey-server --appendonly yes --appendfsync always --maxmemory-policy noeviction
      --save "" --requirepass ${VALKEY_PASSWORD:?run docker/make-secrets}
    environment:
      REDISCLI_AUTH: ${VALKEY_PASSWORD:?run docker/make-secrets}
    healthcheck:
      test: [CMD-SHELL, valkey-cli ping | grep -q PONG]
      interval: 2s
      start_period: 5m
    volumes: ["store:/data"]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    secrets: [ca.pem, prometheus.token]
    volumes: ["./docker/prometheus.yml:/etc/prometheus/prometheus.yml:ro", "metrics:/prometheus"]
    restart: unless-stopped

volumes: { state-1: {}, state-2: {}, logs: {}, store: {}, metrics: {} }

secrets:
  access.toml: { file: secrets/access.toml }
  ca.pem: { file: secrets/ca.pem }
  prometheus.token: { file: secrets/prometheus.token }
  server.key: { file: secrets/server.key }
  server.pem: { file: secrets/server.pem }
