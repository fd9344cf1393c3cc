// Uses each kind of node, and each way to change a graph, and prints what every launch computes.
#include <cstdio>
#include <cstdlib>
#include <vector>

#define CHECK(call) if (cudaError_t status = (call)) printf("%s\n", cudaGetErrorName(status)), exit(1)

// CUDA 13 gave some functions an argument for the edges' data.
#if CUDART_VERSION >= 13000
#define NO_DATA nullptr,
#else
#define NO_DATA
#endif

const int N = 8;
const size_t BYTES = N * sizeof(int);

__device__ int table[N];

__global__ void add(int *values, int amount) { values[threadIdx.x] += amount; }
__global__ void multiply(int *values, int factor) { values[threadIdx.x] *= factor; }
__global__ void number(int *values) { values[threadIdx.x] = threadIdx.x + table[threadIdx.x]; }
__global__ void combine(int *sum, const int *left, const int *right) { sum[threadIdx.x] = left[threadIdx.x] + right[threadIdx.x]; }

void CUDART_CB doubleOnHost(void *data) {
    for (int i = 0; i < N; i++) ((int *)data)[i] *= 2;
}

cudaStream_t stream, side;
cudaEvent_t forked, joined;
int *left, *right, *pinned;

void print(const char *label, const int *values) {
    int copy[N];
    CHECK(cudaMemcpyAsync(copy, values, BYTES, cudaMemcpyDefault, stream));
    CHECK(cudaStreamSynchronize(stream));
    printf("%s: %d %d %d\n", label, copy[0], copy[1], copy[N - 1]);
}

void run(const char *label, cudaGraphExec_t exec, const int *values) {
    CHECK(cudaGraphLaunch(exec, stream));
    print(label, values);
}

cudaGraphExec_t instantiate(cudaGraph_t graph, unsigned long long flags = 0) {
    cudaGraphExec_t exec;
    CHECK(cudaGraphInstantiateWithFlags(&exec, graph, flags));
    return exec;
}

template <typename Work> cudaGraph_t capture(Work work) {
    cudaGraph_t graph;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    work();
    CHECK(cudaStreamEndCapture(stream, &graph));
    return graph;
}

std::vector<cudaGraphNode_t> nodesOf(cudaGraph_t graph) {
    size_t count;
    CHECK(cudaGraphGetNodes(graph, nullptr, &count));
    std::vector<cudaGraphNode_t> nodes(count);
    CHECK(cudaGraphGetNodes(graph, nodes.data(), &count));
    return nodes;
}

cudaGraph_t diamond(int amount) {
    return capture([&] {
        number<<<1, N, 0, stream>>>(left);
        CHECK(cudaMemcpyAsync(right, left, BYTES, cudaMemcpyDeviceToDevice, stream));
        CHECK(cudaEventRecord(forked, stream));
        CHECK(cudaStreamWaitEvent(side, forked));
        add<<<1, N, 0, stream>>>(left, amount);
        multiply<<<1, N, 0, side>>>(right, 10);
        CHECK(cudaEventRecord(joined, side));
        CHECK(cudaStreamWaitEvent(stream, joined));
        combine<<<1, N, 0, stream>>>(left, left, right);
    });
}

void updates() {
    cudaGraph_t graph = diamond(100), clone;
    size_t edges;
    CHECK(cudaGraphGetEdges(graph, nullptr, nullptr, NO_DATA &edges));
    printf("%zu edges, and types", edges);
    cudaGraphNode_t adding = nullptr;
    cudaKernelNodeParams kernel;
    for (cudaGraphNode_t node : nodesOf(graph)) {
        cudaGraphNodeType type;
        CHECK(cudaGraphNodeGetType(node, &type));
        printf(" %d", type);
        if (type != cudaGraphNodeTypeKernel) continue;
        CHECK(cudaGraphKernelNodeGetParams(node, &kernel));
        if (kernel.func == (void *)add) adding = node;
    }
    printf("\n");
    cudaGraphExec_t exec = instantiate(graph);
    run("diamond", exec, left);
    cudaGraphExecUpdateResultInfo result;
    CHECK(cudaGraphExecUpdate(exec, diamond(200), &result));
    run("updated", exec, left);

    CHECK(cudaGraphKernelNodeGetParams(adding, &kernel));
    int amount = 3 * *(int *)kernel.kernelParams[1];
    void *arguments[] = {kernel.kernelParams[0], &amount};
    kernel.kernelParams = arguments;
    CHECK(cudaGraphExecKernelNodeSetParams(exec, adding, &kernel));
    run("one node updated", exec, left);
    CHECK(cudaGraphNodeSetEnabled(exec, adding, 0));
    run("one node disabled", exec, left);

    CHECK(cudaGraphClone(&clone, graph));
    CHECK(cudaGraphNodeFindInClone(&adding, adding, clone));
    kernel.func = (void *)multiply;
    CHECK(cudaGraphKernelNodeSetParams(adding, &kernel));
    run("clone", instantiate(clone), left);
    run("original", instantiate(graph), left);
}

void byHand() {
    cudaGraph_t graph;
    cudaGraphNode_t fill, child, fetch, host, store, gate, last;
    CHECK(cudaGraphCreate(&graph, 0));
    // The nodes are added in another order than they run in.
    CHECK(cudaGraphAddMemcpyNode1D(&fetch, graph, nullptr, 0, pinned, left, BYTES, cudaMemcpyDeviceToHost));
    cudaMemsetParams pattern = {left, 0, 1000, sizeof(int), N, 1};
    CHECK(cudaGraphAddMemsetNode(&fill, graph, nullptr, 0, &pattern));
    auto adding = [](int amount) {
        return capture([&] {
            add<<<1, N, 0, stream>>>(left, amount);
            multiply<<<1, 1, 0, stream>>>(left, -1);
        });
    };
    CHECK(cudaGraphAddChildGraphNode(&child, graph, &fill, 1, adding(1)));
    CHECK(cudaGraphAddDependencies(graph, &child, &fetch, NO_DATA 1));
    cudaHostNodeParams function = {doubleOnHost, pinned};
    CHECK(cudaGraphAddHostNode(&host, graph, &fetch, 1, &function));
    CHECK(cudaGraphAddMemcpyNodeToSymbol(&store, graph, &host, 1, table, pinned, BYTES, 0, cudaMemcpyHostToDevice));
    CHECK(cudaGraphAddEmptyNode(&gate, graph, &store, 1));
    void *arguments[] = {&right};
    cudaKernelNodeParams kernel = {(void *)number, dim3(1), dim3(N), 0, arguments, nullptr};
    CHECK(cudaGraphAddKernelNode(&last, graph, &gate, 1, &kernel));
    cudaGraphExec_t exec = instantiate(graph);
    run("by hand", exec, right);
    CHECK(cudaGraphExecChildGraphNodeSetParams(exec, child, adding(5)));
    CHECK(cudaGraphMemsetNodeGetParams(fill, &pattern));
    pattern.value += 1000;
    CHECK(cudaGraphExecMemsetNodeSetParams(exec, fill, &pattern));
    run("child and fill updated", exec, right);

    cudaMemcpy3DParms copy;
    CHECK(cudaGraphMemcpyNodeGetParams(fetch, &copy));
    copy.extent.width = sizeof(int);
    CHECK(cudaGraphExecMemcpyNodeSetParams(exec, fetch, &copy));
    run("copy updated", exec, right);
}

void events() {
    cudaEvent_t ready;
    CHECK(cudaEventCreate(&ready));
    cudaGraphExec_t producer = instantiate(capture([&] {
        CHECK(cudaMemsetAsync(left, 0, BYTES, stream));
        add<<<1, N, 0, stream>>>(left, 7);
        CHECK(cudaEventRecordWithFlags(ready, stream, cudaEventRecordExternal));
    }));
    cudaGraphExec_t consumer = instantiate(capture([&] {
        CHECK(cudaStreamWaitEvent(stream, ready, cudaEventWaitExternal));
        multiply<<<1, N, 0, stream>>>(left, 6);
    }));
    CHECK(cudaGraphLaunch(producer, side));
    run("after an event", consumer, left);
    // One executable graph never overlaps itself.
    CHECK(cudaGraphLaunch(consumer, side));
    run("on two streams", consumer, left);
}

void hostMemory() {
    int input = 0;
    cudaGraphExec_t exec = instantiate(capture([&] {
        CHECK(cudaMemcpyAsync(left, &input, sizeof input, cudaMemcpyHostToDevice, stream));
        CHECK(cudaMemcpy2DAsync(pinned, 8, left, 8, 8, N / 2, cudaMemcpyDeviceToHost, stream));
        CHECK(cudaLaunchHostFunc(stream, doubleOnHost, pinned));
    }));
    for (input = 1; input < 3; input++) run("read at each launch", exec, pinned);
}

void intoCapture() {
    cudaGraph_t graph = capture([] {
        CHECK(cudaMemsetAsync(left, 0, BYTES, stream));
        cudaStreamCaptureStatus state;
        cudaGraph_t growing;
        const cudaGraphNode_t *frontier;
        size_t count;
        CHECK(cudaStreamGetCaptureInfo(stream, &state, nullptr, &growing, &frontier, NO_DATA &count));
        int amount = 4;
        void *arguments[] = {&left, &amount};
        cudaKernelNodeParams kernel = {(void *)add, dim3(1), dim3(N), 0, arguments, nullptr};
        cudaGraphNode_t node;
        CHECK(cudaGraphAddKernelNode(&node, growing, frontier, count, &kernel));
        CHECK(cudaStreamUpdateCaptureDependencies(stream, &node, NO_DATA 1, cudaStreamSetCaptureDependencies));
        multiply<<<1, N, 0, stream>>>(left, 5);
    });
    run("a node added to a capture", instantiate(graph), left);
}

void anyNode() {
    cudaGraph_t graph;
    cudaGraphNode_t allocate, fill, copy, release;
    CHECK(cudaGraphCreate(&graph, 0));
    cudaGraphNodeParams memory = {cudaGraphNodeTypeMemAlloc};
    memory.alloc.poolProps.allocType = cudaMemAllocationTypePinned;
    memory.alloc.poolProps.location.type = cudaMemLocationTypeDevice;
    memory.alloc.bytesize = BYTES;
    CHECK(cudaGraphAddNode(&allocate, graph, nullptr, NO_DATA 0, &memory));
    cudaMemAllocNodeParams asked;
    CHECK(cudaGraphMemAllocNodeGetParams(allocate, &asked));
    cudaGraphNodeParams pattern = {cudaGraphNodeTypeMemset};
    pattern.memset = {asked.dptr, 0, 3, 2, asked.bytesize / 2, 1};
    CHECK(cudaGraphAddNode(&fill, graph, &allocate, NO_DATA 1, &pattern));
    cudaGraphNodeParams volume = {cudaGraphNodeTypeMemcpy};
    volume.memcpy.copyParams.srcPtr = make_cudaPitchedPtr(memory.alloc.dptr, 8, 8, 2);
    volume.memcpy.copyParams.dstPtr = make_cudaPitchedPtr(left, 8, 8, 2);
    volume.memcpy.copyParams.extent = make_cudaExtent(4, 2, 2);
    volume.memcpy.copyParams.kind = cudaMemcpyDeviceToDevice;
    CHECK(cudaGraphAddNode(&copy, graph, &fill, NO_DATA 1, &volume));
    CHECK(cudaGraphAddMemFreeNode(&release, graph, &copy, 1, asked.dptr));
    CHECK(cudaStreamBeginCaptureToGraph(stream, graph, &copy, nullptr, 1, cudaStreamCaptureModeGlobal));
    add<<<1, N, 0, stream>>>(left, 1);
    CHECK(cudaStreamEndCapture(stream, &graph));
    cudaGraphExec_t exec = instantiate(graph);
    run("nodes of any type", exec, left);
    pattern.memset.value = 0;
    CHECK(cudaGraphExecNodeSetParams(exec, fill, &pattern));
    run("one of them updated", exec, left);
}

void memory() {
    int *scratch, *kept;
    cudaGraph_t graph = capture([&] {
        CHECK(cudaMallocAsync(&scratch, BYTES, stream));
        CHECK(cudaMemcpyAsync(scratch, left, BYTES, cudaMemcpyDeviceToDevice, stream));
        CHECK(cudaMallocAsync(&kept, BYTES, stream));
        combine<<<1, N, 0, stream>>>(kept, scratch, left);
        add<<<1, N, 0, stream>>>(left, 1);
        CHECK(cudaFreeAsync(scratch, stream));
    });
    cudaGraphExec_t exec = instantiate(graph, cudaGraphInstantiateFlagAutoFreeOnLaunch);
    run("its own memory", exec, kept);
    run("freed by its next launch", exec, kept);
    CHECK(cudaFreeAsync(kept, stream));
    run("freed on the stream", exec, kept);
    CHECK(cudaGraphLaunch(instantiate(capture([&] { CHECK(cudaFreeAsync(kept, stream)); })), stream));
    run("freed by another graph", exec, kept);
    CHECK(cudaFree(kept));
}

int main() {
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    CHECK(cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking));
    CHECK(cudaEventCreate(&forked));
    CHECK(cudaEventCreate(&joined));
    CHECK(cudaMalloc(&left, BYTES));
    CHECK(cudaMalloc(&right, BYTES));
    CHECK(cudaMallocHost(&pinned, BYTES));
    updates();
    byHand();
    events();
    hostMemory();
    intoCapture();
    memory();
    anyNode();
}
