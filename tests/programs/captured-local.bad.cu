#include <cstdio>

__constant__ int offset;

__global__ void shift(int *values) { values[threadIdx.x] = threadIdx.x + offset; }

cudaGraphExec_t record(cudaStream_t stream, int *values) {
    int wanted = 40;
    cudaGraph_t graph;
    cudaGraphExec_t exec;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    cudaMemcpyToSymbolAsync(offset, &wanted, sizeof wanted, 0, cudaMemcpyHostToDevice, stream);
    shift<<<1, 4, 0, stream>>>(values);
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&exec, graph, 0);
    cudaGraphDestroy(graph);
    return exec;
}

int main() {
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    int *values;
    cudaMallocManaged(&values, 4 * sizeof(int));
    cudaGraphExec_t exec = record(stream, values);
    cudaGraphLaunch(exec, stream); // BUG use_after_free
    cudaStreamSynchronize(stream);
    printf("%d\n", values[2]);
    cudaGraphExecDestroy(exec);
    cudaFree(values);
}
