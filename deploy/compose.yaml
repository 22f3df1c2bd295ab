# Put the three variables that have no default in deploy/.env. Then: docker compose -f deploy/compose.yaml up -d
name: mcpcenter

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  center:
    <<: *confined
    build: {context: .., dockerfile: deploy/Dockerfile}
    init: true
    stop_grace_period: 60s
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["data:/data"]
    tmpfs: [/tmp]
    environment:
      MCPCENTER_PUBLIC_URL: ${MCPCENTER_PUBLIC_URL:?such as https://mcp.example.com}
      MCPCENTER_SECRET_KEY: ${MCPCENTER_SECRET_KEY:?make one with openssl rand -hex 32}
      MCPCENTER_DATABASE_URL: postgresql://mcpcenter:${POSTGRES_PASSWORD:?make one with openssl rand -hex 16}@postgres/mcpcenter
      MCPCENTER_BROKER_URL: redis://redis
      # A proxy on this machine arrives from the address of Docker's bridge.
      MCPCENTER_TRUSTED_PROXIES: ${MCPCENTER_TRUSTED_PROXIES:-172.16.0.0/12}
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_started}

  postgres:
    <<: *confined
    image: postgres:18.1
    user: postgres
    volumes: ["postgres:/var/lib/postgresql"]
    tmpfs: [/tmp, "/run/postgresql:mode=1777"]
    environment:
      POSTGRES_USER: mcpcenter
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, mcpcenter]
      interval: 2s
      retries: 30

  redis:
    <<: *confined
    image: redis:7.4.6
    user: redis
    command: [redis-server, --save, ""]

volumes:
  data:
  postgres:
