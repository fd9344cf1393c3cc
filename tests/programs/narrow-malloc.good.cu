#include <stdio.h>
#include <stdlib.h>

__global__ void halve(double *x) { x[threadIdx.x] /= 2; }

int main() {
    int n = 64;
    double *h_x = (double *)malloc(n * sizeof(double));
    for (int i = 0; i < 4; i++) h_x[i] = i + 1;
    double *d_x;
    cudaMalloc((void **)&d_x, n * sizeof(double));
    cudaMemset(d_x, 0, n * sizeof(double));
    cudaMemcpy(d_x, h_x, 4 * sizeof(double), cudaMemcpyHostToDevice);
    halve<<<1, n>>>(d_x);
    cudaMemcpy(h_x, d_x, n * sizeof(double), cudaMemcpyDeviceToHost);
    printf("%.1f %.1f\n", h_x[0], h_x[3]);
    cudaFree(d_x);
    free(h_x);
    return 0;
}
