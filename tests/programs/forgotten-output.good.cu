// Neither the helper nor the malloc that is handled has anything to do with the null pointer.
#include <cstdio>

__global__ void probe(void **found) {
    *found = malloc(1u << 30);
    if (*found) free(*found);
}

__global__ void ones(float *to) { to[threadIdx.x] = 1; }

void warmUp(float *scratch) {
    bool isOwn = !scratch;
    if (isOwn) cudaMalloc(&scratch, 32 * sizeof(float));
    ones<<<1, 32>>>(scratch);
    cudaDeviceSynchronize();
    if (isOwn) cudaFree(scratch);
}

int main() {
    void **found;
    cudaMalloc(&found, sizeof(void *));
    probe<<<1, 1>>>(found);
    float *none = nullptr, *out = nullptr;
    warmUp(none);
    cudaMalloc(&out, 32 * sizeof(float));
    ones<<<1, 32>>>(out);
    puts(cudaGetErrorName(cudaDeviceSynchronize()));
    float first;
    cudaMemcpy(&first, out, sizeof first, cudaMemcpyDeviceToHost);
    cudaFree(out);
    cudaFree(found);
}
