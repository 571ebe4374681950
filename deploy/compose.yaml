# The server on one machine. docs/clusters.md says what to prepare.
x-runyard: &runyard
  image: runyard
  build: {context: .., dockerfile: deploy/Dockerfile}
  init: true
  restart: unless-stopped
  network_mode: host
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_started}
  environment:
    RUNYARD_HOME: /srv/runyard
    RUNYARD_KEYS: /var/lib/runyard/keys
    RUNYARD_DATABASE_URL: postgresql://runyard:${POSTGRES_PASSWORD:?set it in .env}@127.0.0.1:5432/runyard
    RUNYARD_REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env}@127.0.0.1:6379/0
    RUNYARD_PUBLIC_URL: ${RUNYARD_PUBLIC_URL:?set it in .env}
    RUNYARD_PORTS_DOMAIN: ${RUNYARD_PORTS_DOMAIN:-}
    RUNYARD_EMAIL_URL: ${RUNYARD_EMAIL_URL:-}
  volumes:
    - /srv/runyard:/srv/runyard  # the same path as on the nodes
    - /var/lib/runyard/keys:/var/lib/runyard/keys

services:
  web:
    <<: *runyard
    command: [web, --port, "8000"]
  scheduler:
    <<: *runyard
    command: [scheduler]
  worker:
    <<: *runyard
    command: [worker]

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: runyard
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    ports: ["127.0.0.1:5432:5432"]
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, runyard]
      interval: 2s
      retries: 30
  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD}"]
    ports: ["6379:6379"]  # for the nodes
  proxy:
    image: nginx:stable
    restart: unless-stopped
    network_mode: host
    volumes:
      - ./nginx.conf:/etc/nginx/conf.d/default.conf:ro
      - /etc/runyard/certificate.pem:/etc/runyard/certificate.pem:ro
      - /etc/runyard/key.pem:/etc/runyard/key.pem:ro

volumes:
  database: {}
