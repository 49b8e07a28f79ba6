# `docker compose up --build` trains a topology on two workers, with Grafana at http://localhost:3000.
# docs/docker.md describes the variables.

x-macm: &macm
  image: ${MACM_IMAGE:-macm:local}
  pull_policy: never
  cap_drop: [ALL]
  depends_on:
    setup:
      condition: service_completed_successfully
  environment:
    MACM_SECRET_FILE: /shared/secret

# These two run as the owner of ./runs.
x-host-user: &host-user
  user: ${MACM_USER:-65532:65532}
  entrypoint: [/shared/as-owner, macm]
  working_dir: /project

services:
  setup:
    image: ${MACM_IMAGE:-macm:local}
    build:
      context: .
      args:
        BUILD_IMAGE: ${MACM_BUILD_IMAGE:-rust:1.95-slim-bookworm}
        RUNTIME_IMAGE: ${MACM_RUNTIME_IMAGE:-debian:bookworm-slim}
        REQUIREMENTS: ${MACM_REQUIREMENTS:-}
    user: "0"
    network_mode: none
    entrypoint: [sh, /setup.sh]
    volumes:
      - ./configs/docker/setup.sh:/setup.sh:ro
      - ./runs:/runs
      - shared:/shared

  coordinator:
    <<: [*macm, *host-user]
    command: >-
      coordinator "${MACM_TOPOLOGY:-topologies/traffic-city.toml}" --resume --listen 0.0.0.0:7420
      ${MACM_OPTIONS:-}
    restart: on-failure:3
    # Time to finish an iteration and write a checkpoint.
    stop_grace_period: 2m
    volumes:
      - .:/project:ro
      - ./runs:/project/runs
      - shared:/shared:ro

  worker:
    <<: *macm
    command: worker --join coordinator:7420 --metrics 0.0.0.0:9000 ${MACM_WORKER_OPTIONS:-}
    deploy:
      replicas: ${MACM_WORKERS:-2}
    restart: on-failure:3
    stop_grace_period: 2m
    volumes:
      - shared:/shared:ro

  monitor:
    <<: [*macm, *host-user]
    command: monitor runs --metrics 0.0.0.0:9000
    volumes:
      - ./runs:/project/runs:ro
      - shared:/shared:ro

  prometheus:
    image: ${MACM_PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    cap_drop: [ALL]
    ports:
      - 127.0.0.1:${MACM_PROMETHEUS_PORT:-9090}:9090
    volumes:
      - ./configs/prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - prometheus:/prometheus

  grafana:
    image: ${MACM_GRAFANA_IMAGE:-grafana/grafana:11.6.0}
    cap_drop: [ALL]
    ports:
      - 127.0.0.1:${MACM_GRAFANA_PORT:-3000}:3000
    volumes:
      - ./configs/grafana:/etc/grafana:ro

volumes:
  shared:
  prometheus:
