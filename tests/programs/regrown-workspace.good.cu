#include <cstdio>

__global__ void triple(const int *in, int *work) { work[threadIdx.x] = 3 * in[threadIdx.x] + 1; }
__global__ void reverse(const int *work, int *out) { out[threadIdx.x] = work[31 - threadIdx.x]; }

cudaGraph_t record(cudaStream_t stream, int *values, int *work) {
    cudaGraph_t graph;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    triple<<<1, 32, 0, stream>>>(values, work);
    reverse<<<1, 32, 0, stream>>>(work, values);
    cudaStreamEndCapture(stream, &graph);
    return graph;
}

int main() {
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    int *values, *work, first = 0;
    cudaMalloc(&values, 32 * sizeof(int));
    cudaMalloc(&work, 32 * sizeof(int));
    cudaMemset(values, 0, 32 * sizeof(int));
    cudaGraphExec_t step;
    cudaGraphInstantiate(&step, record(stream, values, work), 0);
    cudaGraphLaunch(step, stream);
    cudaStreamSynchronize(stream);

    cudaFree(work);
    cudaMalloc(&work, 1024 * sizeof(int));
    cudaGraphExecUpdateResultInfo result;
    cudaGraphExecUpdate(step, record(stream, values, work), &result);
    cudaGraphLaunch(step, stream);
    cudaMemcpy(&first, values, sizeof first, cudaMemcpyDeviceToHost);
    printf("%d\n", first);
    cudaFree(work);
    cudaFree(values);
}
