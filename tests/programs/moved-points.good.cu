#include <cstdio>

struct Point { float x, y, z; };

__global__ void lift(Point *points, int n) {
    int i = threadIdx.x;
    if (i < n) points[i].y = i;
}

int main() {
    Point *p;
    cudaMallocManaged(&p, 10 * sizeof(Point));
    lift<<<1, 32>>>(p, 10);
    cudaDeviceSynchronize();
    printf("%g\n", p[9].y);
}
