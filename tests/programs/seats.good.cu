// Only a compare-and-swap makes a plain load safe, and it excuses no other.
#include <cstdio>

__device__ __noinline__ int swap(int *at, int expected, int value) { return atomicCAS(at, expected, value); }

__global__ void admit(int *taken, int *highest, int seats) {
    int seen = *taken;
    while (seen < seats) {
        int found = atomicCAS(taken, seen, seen + 1);
        if (found == seen) break;
        seen = found;
    }
    int old = *highest, assumed;
    do {
        assumed = old;
        old = swap(highest, assumed, max(assumed, (int)threadIdx.x));
    } while (old != assumed);
}

int main() {
    int *counts;
    cudaMallocManaged(&counts, 2 * sizeof(int));
    counts[0] = counts[1] = 0;
    admit<<<2, 32>>>(counts, counts + 1, 10);
    cudaDeviceSynchronize();
    printf("%d %d\n", counts[0], counts[1]);
    cudaFree(counts);
}
