#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cstdio>

namespace cg = cooperative_groups;

__global__ void summarise(int *sum, int *largest, int *odd) {
    __shared__ int partial[4];
    cg::thread_block block = cg::this_thread_block();
    cg::thread_block_tile<32> warp = cg::tiled_partition<32>(block);
    cg::thread_block_tile<8> eighth = cg::tiled_partition<8>(block);
    int mine = (blockIdx.x * block.size() + block.thread_rank()) * 37 % 101;

    int total = mine;
    for (int distance = warp.size() / 2; distance > 0; distance /= 2) total += warp.shfl_down(total, distance);
    if (warp.thread_rank() == 0) partial[warp.meta_group_rank()] = total;
    block.sync();
    if (block.thread_rank() == 0) atomicAdd(sum, partial[0] + partial[1] + partial[2] + partial[3]);

    int best = cg::reduce(eighth, mine, cg::greater<int>());
    if (eighth.thread_rank() == 0) atomicMax(largest, best);

    if (mine % 2) {
        cg::coalesced_group active = cg::coalesced_threads();
        if (active.thread_rank() == 0) atomicAdd(odd, active.size());
    }
}

int main() {
    int *results;
    cudaMallocManaged(&results, 3 * sizeof(int));
    results[0] = results[1] = results[2] = 0;
    summarise<<<4, 128>>>(results, results + 1, results + 2);
    cudaDeviceSynchronize();
    printf("sum %d, largest %d, odd %d\n", results[0], results[1], results[2]);
    cudaFree(results);
}
