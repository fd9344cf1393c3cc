// Kernels that read little of their input, or leave results that nobody fetches, by design.
#include <cassert>
#include <cstdio>
#include <vector>

const int side = 64;

__global__ void warm_up(float *scratch) { scratch[threadIdx.x] = 0; }
__global__ void diagonal(const float *matrix, float *out) { out[threadIdx.x] += matrix[threadIdx.x * (side + 1)]; }
__global__ void shrink(const float *image, float *out) { out[threadIdx.x] += image[threadIdx.x / 8 * 8 * side + threadIdx.x % 8]; }

__global__ void find(const float *values, int n, float *out) {
    int i = 0;
    while (i < n && values[i] != 9) i++;
    out[0] += i;
}

__global__ void self_test(int *scratch) {
    scratch[threadIdx.x] = threadIdx.x;
    __syncthreads();
    assert(scratch[31 - threadIdx.x] == 31 - threadIdx.x);
}

int main() {
    std::vector<float> host(side * side);
    for (int i = 0; i < side * side; i++) host[i] = i;
    float *inputs[3], *scratch, *out, first;
    int *tested;
    for (float *&input : inputs) {
        cudaMalloc(&input, host.size() * sizeof(float));
        cudaMemcpy(input, host.data(), host.size() * sizeof(float), cudaMemcpyHostToDevice);
    }
    cudaMalloc(&scratch, 32 * sizeof(float));
    cudaMalloc(&tested, 32 * sizeof(int));
    cudaMalloc(&out, side * sizeof(float));
    cudaMemset(out, 0, side * sizeof(float));

    warm_up<<<1, 32>>>(scratch);
    diagonal<<<1, side>>>(inputs[0], out);
    shrink<<<1, side>>>(inputs[1], out);
    find<<<1, 1>>>(inputs[2], side * side, out);
    self_test<<<1, 32>>>(tested);
    cudaMemcpy(&first, out, sizeof first, cudaMemcpyDeviceToHost);
    printf("%g\n", first);
    for (float *input : inputs) cudaFree(input);
    cudaFree(scratch);
    cudaFree(tested);
    cudaFree(out);
}
