#include <cstdio>
// SAYS the local array `tally`

__global__ void tallies(const int *rolls, int *out, int n) {
    int tally[4];
    for (int i = 0; i < n; i++)
        for (int face = 0; face < 4; face++) tally[face] += rolls[i] == face; // BUG uninitialized_read
    for (int face = 0; face < 4; face++) out[face] = tally[face];
}

int main() {
    int *rolls, *out;
    cudaMallocManaged(&rolls, 50 * sizeof(int));
    cudaMallocManaged(&out, 4 * sizeof(int));
    for (int i = 0; i < 50; i++) rolls[i] = i * i % 7 % 4;
    tallies<<<1, 1>>>(rolls, out, 50);
    cudaDeviceSynchronize();
    printf("%d %d\n", out[0], out[1]);
}
