#include <cstdio>
#include <new>

struct Square {
    int side = 3;
    __host__ __device__ virtual int area() const { return side * side; }
};

__global__ void show(const Square *shape) { printf("%d\n", shape->area()); }

__global__ void build(Square *place) { new (place) Square; }

int main() {
    Square *d;
    cudaMalloc(&d, sizeof(Square));
    build<<<1, 1>>>(d);
    show<<<1, 1>>>(d);
    cudaDeviceSynchronize();
    cudaFree(d);
}
