// Thrust, CUB and cooperative groups, whose threads order their accesses in many ways: a.out LOG2_OF_SIZE [wrong]
// It prints whether each result is right. With `wrong`, a scan is given one element too many.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <thrust/copy.h>
#include <thrust/count.h>
#include <thrust/device_vector.h>
#include <thrust/iterator/discard_iterator.h>
#include <thrust/scan.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>
#include <thrust/transform.h>

#include <cstdio>
#include <cstdlib>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>

namespace cg = cooperative_groups;
constexpr int THREADS = 256;

struct Shuffled {
    unsigned mask;
    __device__ unsigned operator()(unsigned x) const { return x * 2654435761u & mask; }
};

struct IsOdd {
    __device__ bool operator()(unsigned x) const { return x % 2; }
};

struct Descending {
    __device__ bool operator()(unsigned a, unsigned b) const { return a > b; }
};

// It leaves each block's numbers in descending order, and counts the blocks whose scan is wrong.
__global__ void in_blocks(unsigned *numbers, unsigned *wrong) {
    using Sort = cub::BlockRadixSort<unsigned, THREADS, 1>;
    using Scan = cub::BlockScan<unsigned, THREADS>;
    __shared__ union {
        Sort::TempStorage sort;
        Scan::TempStorage scan;
    } scratch;
    unsigned *own = numbers + blockIdx.x * THREADS + threadIdx.x, keys[1] = {*own}, before;
    Sort(scratch.sort).SortDescending(keys, 0, 8);
    *own = keys[0];
    __syncthreads();
    Scan(scratch.scan).ExclusiveSum(1u, before);
    if (before != threadIdx.x) atomicAdd(wrong, 1);
}

__global__ void count_odd(const unsigned *numbers, unsigned len, unsigned *partial, unsigned *total) {
    auto grid = cg::this_grid();
    auto tile = cg::tiled_partition<16>(cg::this_thread_block());
    unsigned odd = 0;
    for (unsigned at = grid.thread_rank(); at < len; at += grid.size()) odd += numbers[at] % 2;
    odd = cg::reduce(tile, odd, cg::plus<unsigned>());
    if (tile.thread_rank() == 0) partial[grid.thread_rank() / 16] = odd;
    grid.sync();
    if (grid.thread_rank() < grid.size() / 16) atomicAdd(total, partial[grid.thread_rank()]);
}

int main(int count, char **arguments) {
    unsigned len = 1u << atoi(arguments[1]), blocks = len < 1 << 20 ? 2 : 128;
    thrust::device_vector<unsigned> numbers(len), others(len), counters(2), partial(blocks * THREADS / 16);
    unsigned *raw = numbers.data().get(), *wrong = counters.data().get(), *total = wrong + 1, *parts = partial.data().get();
    auto shuffle = [&] { thrust::transform(numbers.begin(), numbers.end(), numbers.begin(), Shuffled{len - 1}); };
    thrust::sequence(numbers.begin(), numbers.end());
    if (count > 2) thrust::inclusive_scan(numbers.begin(), numbers.end() + 1, thrust::make_discard_iterator());  // wrong
    thrust::inclusive_scan(numbers.begin(), numbers.end(), others.begin());
    printf("scan %d\n", others.back() == unsigned(len * (len - 1ull) / 2));
    printf("select %d\n", thrust::copy_if(numbers.begin(), numbers.end(), others.begin(), IsOdd()) - others.begin() == len / 2);

    shuffle();
    thrust::sort(numbers.begin(), numbers.end(), Descending());
    printf("merge sort %d\n", numbers[len / 2] == len / 2 - 1);
    shuffle();
    thrust::sort_by_key(numbers.begin(), numbers.end(), others.begin());
    printf("radix sort %d\n", numbers[len / 2] == len / 2 && thrust::count_if(numbers.begin(), numbers.end(), IsOdd()) == len / 2);

    in_blocks<<<len / THREADS, THREADS>>>(raw, wrong);
    printf("blocks %d\n", numbers[THREADS] == 2 * THREADS - 1 && counters[0] == 0);
    void *parameters[] = {&raw, &len, &parts, &total};
    cudaLaunchCooperativeKernel((void *)count_odd, blocks, THREADS, parameters);
    printf("grid %d\n", counters[1] == len / 2);
}
