# For a host with the NVIDIA container runtime. With no GPU: docker compose -f docker-compose.cpu.yml up
services:
  gpumem:
    extends:
      file: docker-compose.cpu.yml
      service: gpumem
    environment:
      GPUMEM_BACKEND: cuda
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu, compute, utility]
