#include <cstdio>
#include <new>

struct Square {
    int side = 3;
    __host__ __device__ virtual int area() const { return side * side; }
};

__global__ void show(const Square *shape) { printf("%d\n", shape->area()); }

int main() {
    Square square, *d;
    cudaMalloc(&d, sizeof(Square));
    cudaMemcpy(d, &square, sizeof(Square), cudaMemcpyHostToDevice); // BUG device_access_to_host_memory
    show<<<1, 1>>>(d);
    cudaDeviceSynchronize();
    cudaFree(d);
}
