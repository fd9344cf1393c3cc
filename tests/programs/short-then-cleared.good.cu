#include <cstdio>
__global__ void negate(int *values, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) values[i] = -values[i];
}

int main() {
    const int n = 700;
    int host[n], *values;
    for (unsigned i = 0u; i < n; i++)
        for (unsigned j = i; j < i + 1; j++) host[j] = j;
    cudaMalloc(&values, sizeof host);
    cudaMemcpy(values, host, sizeof host, cudaMemcpyHostToDevice);
    negate<<<(n + 127) / 128, 128>>>(values, n);
    cudaMemcpy(host, values, sizeof host, cudaMemcpyDeviceToHost);
    cudaFree(values);
    printf("%d\n", host[n - 1]);
    for (int i = 0; i < n; i++) host[i] = 0;
}
