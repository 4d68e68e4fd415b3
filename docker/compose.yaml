# Runs a whole site on one machine. There are no default secrets, so first create .env as described in
# docs/deployment.md.
name: cxrweb

x-cxrweb: &cxrweb
  image: cxrweb:cpu
  # Only the `web` service builds this image, because concurrent builds of the same tag can conflict.
  pull_policy: never
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes: ["data:/data"]
  # Put any other settings, such as those for an S3 bucket, in .env too.
  env_file: [{ path: .env, required: false }]
  environment: &environment
    CXRWEB_SECRET_KEY: ${CXRWEB_SECRET_KEY:?Set it in docker/.env}
    DATABASE_URL: postgres://cxrweb:${POSTGRES_PASSWORD:?Set it in docker/.env}@postgres:5432/cxrweb
    REDIS_URL: redis://:${REDIS_PASSWORD:?Set it in docker/.env}@redis:6379/0
    # Trust every proxy address, because Docker chooses the address that requests come from. The web port is
    # published only on loopback, so other machines cannot reach it directly.
    CXRWEB_TRUSTED_PROXY: "*"
    CXRWEB_DICOM_HOST: 0.0.0.0
    CXRWEB_DICOM_PORT: "11112"
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_healthy }

x-worker-health: &worker-health
  test: [CMD, cxrweb, check_health, worker]
  interval: 60s
  timeout: 30s
  start_period: 5m

services:
  web:
    <<: *cxrweb
    build: { context: .., dockerfile: docker/Dockerfile, target: cpu }
    command: [web, --host, 0.0.0.0, --port, "8000"]
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 15s
      start_period: 1m

  worker:
    <<: *cxrweb
    command: [worker, --device, cpu]
    stop_grace_period: 1m
    healthcheck: *worker-health

  gpu-worker:
    <<: *cxrweb
    profiles: [gpu]
    image: cxrweb:gpu
    build: { context: .., dockerfile: docker/Dockerfile, target: gpu }
    command: [worker, --device, gpu]
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]
    stop_grace_period: 1m
    healthcheck: *worker-health

  sweep:
    <<: *cxrweb
    command: [sweep]
    healthcheck:
      test: [CMD, cxrweb, check_health, sweep]
      interval: 60s
      timeout: 30s
      start_period: 1m

  # This service starts only with `--profile dicom`. Its port is published on loopback unless .env sets
  # CXRWEB_DICOM_PUBLISH.
  dicom:
    <<: *cxrweb
    profiles: [dicom]
    command: [dicom]
    ports: ["${CXRWEB_DICOM_PUBLISH-127.0.0.1}:11112:11112"]
    healthcheck:
      test: [CMD, cxrweb, check_health, receiver]
      interval: 60s
      timeout: 30s
      start_period: 1m

  # This service starts only with `--profile hl7`. Its port is published on loopback unless .env sets
  # CXRWEB_HL7_PUBLISH. It accepts only the senders that .env lists in CXRWEB_HL7_SENDERS.
  hl7:
    <<: *cxrweb
    profiles: [hl7]
    command: [hl7]
    environment:
      <<: *environment
      CXRWEB_HL7_HOST: 0.0.0.0
      CXRWEB_HL7_PORT: "2575"
    ports: ["${CXRWEB_HL7_PUBLISH-127.0.0.1}:2575:2575"]
    healthcheck:
      test: [CMD, cxrweb, check_health, hl7]
      interval: 60s
      timeout: 30s
      start_period: 1m

  postgres:
    image: postgres:15
    restart: unless-stopped
    # The web server and each worker run more processes on a larger machine, and each has its own connections.
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_USER: cxrweb
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in docker/.env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, cxrweb]
      interval: 5s

  redis:
    image: redis:7
    restart: unless-stopped
    # Persistence is off, because Redis holds only the messages that wake workers. Jobs are in the database.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?Set it in docker/.env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s

volumes:
  data:
  postgres:
