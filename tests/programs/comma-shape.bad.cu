#include <cstdio>
// SAYS `(a, b)`, which in C++ is just `b`

const int N = 64;

__global__ void number(int *cells) {
    int r = blockIdx.y * blockDim.y + threadIdx.y, c = blockIdx.x * blockDim.x + threadIdx.x;
    if (r < N && c < N) cells[r * N + c] = r + c;
}

int main() {
    static int h[N * N];
    int *d;
    cudaMalloc(&d, sizeof h);
    dim3 block = (16, 16);
    dim3 grid = (N / 16, N / 16);
    number<<<grid, block>>>(d); // BUG incomplete_launch
    cudaMemcpy(h, d, sizeof h, cudaMemcpyDeviceToHost);
    printf("%d %d\n", h[1], h[N * N - 1]);
}
