#include <stdio.h>

#define N 256

__global__ void triangular(int *out) {
    int t = threadIdx.x;
    out[t] = t * (t + 1) / 2;
}

int main(void) {
    int *h_out, *d_out;
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    cudaMallocHost((void **)&h_out, N * sizeof(int));
    cudaMalloc((void **)&d_out, N * sizeof(int));
    for (int i = 0; i < N; i++) h_out[i] = 0;

    triangular<<<1, N, 0, stream>>>(d_out);
    cudaMemcpyAsync(h_out, d_out, N * sizeof(int), cudaMemcpyDeviceToHost, stream);
    cudaStreamSynchronize(stream);

    long total = 0;
    for (int i = 0; i < N; i++)
        total += h_out[i];
    printf("total %ld\n", total);

    cudaDeviceSynchronize();
    cudaStreamDestroy(stream);
    cudaFree(d_out);
    cudaFreeHost(h_out);
    return 0;
}
