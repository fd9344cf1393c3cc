// Bytes that are stored as float and loaded as double are a mistake. A workspace's declared type is none.
#include <cstdio>

template <typename T> __global__ void twice(T *values) { values[threadIdx.x] *= 2; }

int main() {
    double *work;
    cudaMalloc(&work, 32 * sizeof(double));
    float values[32] = {1};
    cudaMemcpy(work, values, sizeof values, cudaMemcpyHostToDevice);
    twice<<<1, 32>>>((float *)work);
    cudaMemcpy(values, work, sizeof values, cudaMemcpyDeviceToHost);
    printf("%g\n", values[0]);
    cudaFree(work);
}
