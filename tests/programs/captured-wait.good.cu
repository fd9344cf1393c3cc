#include <cstdio>

__global__ void number(int *values) { values[threadIdx.x] = threadIdx.x; }
__global__ void square(int *values) { values[threadIdx.x] *= values[threadIdx.x]; }

int main() {
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    int *values;
    cudaMallocManaged(&values, 8 * sizeof(int));
    cudaGraph_t graph;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    number<<<1, 8, 0, stream>>>(values);
    square<<<1, 8, 0, stream>>>(values);
    cudaStreamEndCapture(stream, &graph);
    cudaGraphExec_t exec = nullptr;
    cudaGraphInstantiate(&exec, graph, 0);
    cudaGraphLaunch(exec, stream);
    cudaStreamSynchronize(stream);
    printf("%d\n", values[7]);
    cudaGraphExecDestroy(exec);
    cudaGraphDestroy(graph);
    cudaFree(values);
}
