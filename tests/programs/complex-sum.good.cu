#include <cstdio>

union Best {
    struct { float score; int index; };
    unsigned long long word;
};

__device__ __noinline__ bool swap_if(unsigned long long *at, unsigned long long &expected, unsigned long long next) {
    unsigned long long found = atomicCAS(at, expected, next);
    bool has_swapped = found == expected;
    expected = found;
    return has_swapped;
}

__global__ void add(float2 *sum) {
    union { float2 value; unsigned long long word; } old, next;
    unsigned long long assumed;
    old.value = *sum;
    do {
        assumed = old.word;
        next.value = make_float2(old.value.x + 1, old.value.y + 2);
        old.word = atomicCAS((unsigned long long *)sum, assumed, next.word);
    } while (old.word != assumed);
}

__global__ void count(unsigned long long *total) {
    unsigned long long seen = *total;
    while (!swap_if(total, seen, seen + 1)) {}
}

__global__ void keep_best(Best *best) {
    Best own, seen;
    own.score = threadIdx.x * 37 % 101;
    own.index = threadIdx.x;
    seen.word = best->word;
    while (seen.score < own.score) {
        unsigned long long found = atomicCAS(&best->word, seen.word, own.word);
        if (found == seen.word) break;
        seen.word = found;
    }
}

__global__ void count_under_lock(int *lock, int *total) {
    while (atomicCAS(lock, 0, 1)) {}
    __threadfence();
    *total += 1;
    __threadfence();
    *(volatile int *)lock = 0;
}

int main() {
    struct All { float2 sum; unsigned long long total; Best best; int lock, blocks; } all = {}, *d_all;
    cudaMalloc(&d_all, sizeof all);
    cudaMemcpy(d_all, &all, sizeof all, cudaMemcpyHostToDevice);
    add<<<2, 32>>>(&d_all->sum);
    count<<<2, 32>>>(&d_all->total);
    keep_best<<<1, 64>>>(&d_all->best);
    count_under_lock<<<4, 1>>>(&d_all->lock, &d_all->blocks);
    cudaMemcpy(&all, d_all, sizeof all, cudaMemcpyDeviceToHost);
    printf("%g %llu %d %d\n", all.sum.y, all.total, all.best.index, all.blocks);
    cudaFree(d_all);
}
