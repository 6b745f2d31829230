# Settings go in a .env file beside this one, such as REGFIT_API_KEY=... or REGFIT_PORT=8080.
name: regfit

x-regfit: &regfit
  image: regfit
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: [no-new-privileges]
  env_file:
    - path: .env
      required: false
  volumes: [storage:/var/lib/regfit]
  networks: [default, store]
  depends_on:
    redis:
      condition: service_healthy

x-store: &store
  REGFIT_REDIS_URL: redis://redis:6379/0
  REGFIT_STORAGE_URL: ${REGFIT_STORAGE_URL:-file:///var/lib/regfit/storage}
  # Docker keeps both volumes on one disk.
  REGFIT_REDIS_DISK_PATH: /var/lib/regfit

# The checks of api and worker each start Python, so they should not run often.
x-health: &health
  interval: 15s
  timeout: 10s
  retries: 5
  start_period: 60s

services:
  redis:
    image: redis:8
    user: redis
    restart: unless-stopped
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    # maxmemory is 9 GiB, or half of the container's memory limit. The default quota is at most half
    # of maxmemory, since accepted jobs need memory for their models.
    command:
      - sh
      - -c
      - |
        limit=$$(cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes 2>/dev/null)
        [ "$$limit" -lt 19327352832 ] 2>/dev/null && maxmemory=$$((limit / 2)) || maxmemory=9gb
        exec redis-server --dir /data --save "" --appendonly yes --appendfsync always \
          --auto-aof-rewrite-min-size 512mb --rdbcompression no --latency-tracking no \
          --aof-load-corrupt-tail-max-size 1048576 \
          --maxmemory "$$maxmemory" --maxmemory-policy noeviction --protected-mode no
    volumes: [redis-data:/data]
    networks: [store]
    healthcheck:
      <<: *health
      interval: 2s
      test: [CMD, redis-cli, -e, ping]

  api:
    <<: *regfit
    build: .
    pull_policy: build
    command: [serve]
    environment:
      <<: *store
      REGFIT_HOST: 0.0.0.0
      REGFIT_PORT: "8000"
      REGFIT_API_KEY: ${REGFIT_API_KEY:-}
      REGFIT_SCORE_KEY: ${REGFIT_SCORE_KEY:-}
      # Safe only while the port is published on 127.0.0.1. Set a key before you widen that.
      REGFIT_ALLOW_KEYLESS_BIND: "true"
      REGFIT_ALLOWED_HOSTS: ${REGFIT_ALLOWED_HOSTS:-localhost,127.0.0.1,[::1],api}
    ports: ["127.0.0.1:${REGFIT_PORT:-8000}:8000"]
    healthcheck:
      <<: *health
      test: [CMD, regfit, status, --url, "http://127.0.0.1:8000"]

  worker:
    <<: *regfit
    pull_policy: never # It runs the image that `api` builds.
    command: [worker]
    environment: *store
    stop_grace_period: 30s
    healthcheck:
      <<: *health
      test: [CMD, python, -P, -m, regfit_worker, --check]

networks:
  store:
    internal: true

volumes:
  redis-data:
  storage:
