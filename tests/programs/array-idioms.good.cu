// Subscripts that leave a row, or that only give an end's address.
#include <algorithm>
#include <cstdio>

struct Pair {
    int both[2];
};

__global__ void count(int *numbers) { numbers[threadIdx.x] = threadIdx.x; }

int main() {
    int matrix[4][4], bias[4], *numbers;
    cudaMalloc(&numbers, sizeof bias);
    count<<<1, 4>>>(numbers);
    cudaMemcpy(bias, numbers, sizeof bias, cudaMemcpyDeviceToHost);
    cudaFree(numbers);

    for (int row = 0; row < 4; row++) std::fill(&matrix[row][0], &matrix[row + 1][0], row);
    int sum = 0;
    for (int i = 0; i < 16; i++) sum += matrix[0][i] * bias[i % 4];
    for (int *at = &matrix[0][0]; at != &matrix[4][0]; at++) sum += *at;

    Pair pairs[3] = {};
    int *end = pairs[3].both;
    printf("%d %d\n", sum, (int)(end - pairs[0].both));
}
