#include <cstdio>

__global__ void count(int *total) { atomicAdd(total, threadIdx.x); }

int main() {
    int *total, *result;
    cudaMalloc(&total, sizeof(int));
    cudaMallocHost(&result, sizeof(int));
    cudaGraph_t graph;
    cudaGraphCreate(&graph, 0);
    cudaGraphNode_t zero, sum, fetch;
    cudaMemsetParams fill = {total, 0, 0, sizeof(int), 1, 1};
    cudaGraphAddMemsetNode(&zero, graph, nullptr, 0, &fill);
    void *arguments[] = {&total};
    cudaKernelNodeParams kernel = {(void *)count, dim3(1), dim3(32), 0, arguments, nullptr};
    cudaGraphAddKernelNode(&sum, graph, &zero, 1, &kernel);
    cudaGraphAddMemcpyNode1D(&fetch, graph, &zero, 1, result, total, sizeof(int), cudaMemcpyDefault); // BUG missing_sync
    cudaGraphExec_t exec;
    cudaGraphInstantiate(&exec, graph, 0);
    for (int round = 0; round < 2; round++) {
        cudaGraphLaunch(exec, 0);
        cudaDeviceSynchronize();
        printf("%d\n", *result);
    }
    cudaFree(total);
    cudaFreeHost(result);
}
