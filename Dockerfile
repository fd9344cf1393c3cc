# The binary finds the NVIDIA driver at run time, and the container runtime supplies it, so no CUDA base is needed.
ARG BUILD_IMAGE=docker.io/library/rust:1.95-slim-bookworm
ARG RUNTIME_IMAGE=docker.io/library/debian:bookworm-slim
ARG PYTHON_IMAGE=docker.io/library/python:3.13-slim-bookworm

FROM ${BUILD_IMAGE} AS build
WORKDIR /build
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/build/target \
    cargo build --release --locked && cp target/release/gpumem /gpumem

FROM ${RUNTIME_IMAGE} AS base
COPY --from=build /gpumem /usr/local/bin/gpumem
# For `--url https://…`.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
# Listening beyond loopback also needs GPUMEM_TOKEN or GPUMEM_ALLOW_ANONYMOUS, which the image leaves to its user.
ENV GPUMEM_LISTEN=0.0.0.0:8080 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    CUDA_CACHE_PATH=/tmp/cuda-cache
# GKE mounts the driver here, and does not tell the loader.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
USER 10001:10001
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["gpumem", "probe"]
ENTRYPOINT ["gpumem"]

FROM ${PYTHON_IMAGE} AS nvrtc-download
RUN python3 -m pip install --no-cache-dir --target /download \
    nvidia-cuda-nvrtc-cu12==12.9.86 nvidia-cuda-runtime-cu12==12.9.79 nvidia-cuda-cccl-cu12==12.9.27

# `--target nvrtc` adds the compiler and headers that --allow-kernel-source needs. 12.9 covers sm_60 to sm_121.
FROM base AS nvrtc
COPY --from=nvrtc-download /download/nvidia/cuda_nvrtc/lib /opt/nvrtc
COPY --from=nvrtc-download /download/nvidia/cuda_runtime/include /download/nvidia/cuda_cccl/include /opt/include/
ENV GPUMEM_NVRTC=/opt/nvrtc

FROM ${PYTHON_IMAGE} AS toolkit-download
COPY src/toolchain/program/toolkit-requirements.txt src/toolchain/program/library-requirements.txt /
# Of cuBLAS and its like only the headers are used.
RUN python3 -m pip install --no-cache-dir --no-deps --target /download \
        -r /toolkit-requirements.txt -r /library-requirements.txt \
    && for name in cublas cufft curand cusparse nvblas; do rm /download/nvidia/cu13/lib/lib"$name"*; done

# `--target programs` adds nvcc, NVRTC and g++, which --allow-programs needs.
FROM base AS programs
USER root
RUN apt-get update && apt-get install -y --no-install-recommends g++ && rm -rf /var/lib/apt/lists/*
COPY --from=toolkit-download /download/nvidia/cu13 /opt/cuda
ENV GPUMEM_NVCC=/opt/cuda/bin/nvcc \
    GPUMEM_NVRTC=/opt/cuda/lib
USER 10001:10001

# Last, so that it is the default.
FROM base AS runtime
