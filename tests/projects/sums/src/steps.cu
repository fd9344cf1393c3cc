__device__ int total;

__device__ void add_to_total(int value) { atomicAdd(&total, value); }

static __device__ __forceinline__ int &from_end(int *values, int len, int i) { return values[len - 1 - i]; }

__device__ void swap_ends(int *values, int len, int i) {
    int last = from_end(values, len, i);
    from_end(values, len, i) = values[i];
    values[i] = last;
}
