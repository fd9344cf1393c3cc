# Runs with no GPU. docker-compose.yml adds one to this.
services:
  gpumem:
    build: .
    image: gpumem
    environment:
      GPUMEM_BACKEND: cpu
      # Safe because the port is published on loopback alone. Set GPUMEM_TOKEN before widening that.
      GPUMEM_ALLOW_ANONYMOUS: "true"
      GPUMEM_TOKEN:
    ports:
      - 127.0.0.1:8080:8080
    restart: on-failure
    healthcheck:
      test: [CMD, gpumem, probe]
      interval: 10s
      timeout: 5s
      start_period: 30s
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
