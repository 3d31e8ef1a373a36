# Crewline on Postgres: see docs/operations.md. Secrets come from a file named .env beside this one.
name: crewline

x-crewline: &crewline
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 60s # lets a payment finish
  env_file: .env
  environment: &database
    CREWLINE_DATABASE_URL: postgresql://crewline@postgres/crewline
    PGPASSWORD: ${PGPASSWORD:?Put a long random PGPASSWORD in .env}
  volumes:
    - home:/data
  logging:
    driver: local # rotates by itself
  depends_on:
    postgres:
      condition: service_healthy

services:
  crewline:
    <<: *crewline
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:18790/health')"]
      timeout: 15s
      start_period: 60s

  worker:
    <<: *crewline
    command: [worker, --same-folder]
    environment:
      <<: *database
      CREWLINE_HEARTBEAT_URL: "" # or it would hide the death of the service
    profiles: [workers]

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: crewline
      POSTGRES_PASSWORD: ${PGPASSWORD:?Put a long random PGPASSWORD in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, crewline]
      interval: 5s

volumes:
  home:
  postgres:
