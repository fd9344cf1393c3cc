// Column-major (Fortran) order to row-major. Stores are coalesced and loads are not, which is still far faster than
// the network that the array came over.
#include "element.cuh"

// axes[2 * k] is the extent of the k-th axis from the last, and axes[2 * k + 1] its stride in the source.
template <class T> __device__ inline void transpose(T* to, const T* from, u64 len, const u64* axes, u64 rank) {
    __shared__ u64 near[64];
    if (threadIdx.x < 2 * rank) near[threadIdx.x] = axes[threadIdx.x];
    __syncthreads();
    for (u64 i = thread_index(); i < len; i += thread_count()) {
        u64 rest = i, source = 0;
#pragma unroll 1
        for (int k = 0; k < rank; ++k) {
            source += rest % near[2 * k] * near[2 * k + 1];
            rest /= near[2 * k];
        }
        to[i] = from[source];
    }
}

#define TRANSPOSE(T)                                                                                      \
    extern "C" __global__ void transpose_##T(T* to, const T* from, u64 len, const u64* axes, u64 rank) {  \
        transpose(to, from, len, axes, rank);                                                             \
    }
FOR_EACH_WIDTH(TRANSPOSE)
