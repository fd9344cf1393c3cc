#include <cstdio>
#include <cstdlib>

__global__ void twice(float4 *points) { points[threadIdx.x].x *= 2; }

void show(float4 point) { printf("%g\n", point.x); }

float4 afterWaiting() {
    cudaDeviceSynchronize();
    return make_float4(7, 0, 0, 0);
}

int main() {
    const int n = 8;
    float3 *corners = (float3 *)malloc(n * sizeof(float3));
    for (int i = 0; i < n; i++) corners[i] = make_float3(i, i, i);
    float4 *points;
    cudaMallocManaged(&points, n * sizeof(float4));
    for (int i = 0; i < n; i++) points[i] = make_float4(i, 0, 0, 0);
    twice<<<1, n>>>(points);
    cudaDeviceSynchronize();
    show(points[3]);
    twice<<<1, n>>>(points);
    points[0] = afterWaiting();
    cudaDeviceSynchronize();
    show(points[0]);
    cudaFree(points);
    free(corners);
}
