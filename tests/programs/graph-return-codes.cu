// Prints what the runtime answers to good and bad calls that build, change and launch graphs.
#include <cstdio>
#include <cstdlib>
#include <initializer_list>

__device__ int table[4];

__global__ void store(int *to, int value) { *to = value; }

__global__ void nothing() {}

void CUDART_CB noWork(void *) {}

void show(const char *label, cudaError_t status) {
    printf("%s: %s\n", label, cudaGetErrorName(status));
    cudaGetLastError();
}

#define SHOW(...) show(#__VA_ARGS__, __VA_ARGS__)

// CUDA 13 gave these functions an argument for the edges' data.
#if CUDART_VERSION >= 13000
#define NO_DATA nullptr,
#else
#define NO_DATA
#endif

cudaStream_t stream;
cudaEvent_t event;
int *device, *pinned, value = 7;
void *arguments[] = {&device, &value};
cudaGraph_t graph, second;
cudaGraphExec_t exec, another;
cudaGraphNode_t a, b, c, node, nodes[4], ends[4];
size_t count;

cudaKernelNodeParams kernel(unsigned threads = 1) { return {(void *)store, dim3(1), dim3(threads), 0, arguments, nullptr}; }

cudaGraph_t empty() {
    cudaGraph_t made;
    cudaGraphCreate(&made, 0);
    return made;
}

cudaError_t addKernel(cudaGraphNode_t *out, cudaGraph_t to, cudaGraphNode_t after, cudaKernelNodeParams how = kernel()) {
    return cudaGraphAddKernelNode(out, to, &after, after ? 1 : 0, &how);
}

cudaError_t addFill(cudaGraph_t to, cudaMemsetParams how) { return cudaGraphAddMemsetNode(&node, to, nullptr, 0, &how); }

cudaError_t addCopy(cudaGraph_t to, void *into, void *from, size_t bytes, cudaMemcpyKind kind = cudaMemcpyDefault) {
    return cudaGraphAddMemcpyNode1D(&node, to, nullptr, 0, into, from, bytes, kind);
}

void *allocated;

cudaError_t addAllocation(cudaGraph_t to, size_t bytes, int on = 0) {
    cudaMemAllocNodeParams how = {};
    how.poolProps.allocType = cudaMemAllocationTypePinned;
    how.poolProps.location = {cudaMemLocationTypeDevice, on};
    how.bytesize = bytes;
    cudaError_t status = cudaGraphAddMemAllocNode(&a, to, nullptr, 0, &how);
    allocated = how.dptr;
    return status;
}

void building() {
    SHOW(cudaGraphCreate(&graph, 1));
    SHOW(cudaGraphCreate(nullptr, 0));
    SHOW(cudaGraphCreate(&graph, 0));
    SHOW(cudaGraphDestroy(nullptr));
    SHOW(cudaGraphExecDestroy(nullptr));
    SHOW(cudaGraphInstantiate(&exec, nullptr, 0));
    SHOW(cudaGraphLaunch(nullptr, stream));
    SHOW(cudaGraphInstantiate(&exec, graph, 0));
    SHOW(cudaGraphLaunch(exec, stream));
    SHOW(cudaGraphInstantiate(&exec, graph, 64));
    SHOW(cudaGraphInstantiate(&exec, graph, cudaGraphInstantiateFlagUpload));
    SHOW(addKernel(&a, graph, nullptr));
    SHOW(addKernel(&b, graph, a));
    SHOW(addKernel(&c, graph, a));
    SHOW(addKernel(&node, empty(), a));
    SHOW(addKernel(&node, graph, a, kernel(2000)));
    SHOW(addKernel(&node, graph, a, kernel(0)));
    SHOW(addKernel(&node, graph, a, {nullptr, dim3(1), dim3(1), 0, arguments, nullptr}));
    SHOW(addKernel(&node, graph, a, {(void *)store, dim3(1), dim3(1), 0, nullptr, nullptr}));
    SHOW(cudaGraphAddKernelNode(&node, graph, nullptr, 0, nullptr));
    SHOW(cudaGraphAddEmptyNode(&node, graph, nullptr, 1));
    SHOW(cudaGraphAddEmptyNode(nullptr, graph, nullptr, 0));
    nodes[0] = nodes[1] = a;
    SHOW(cudaGraphAddEmptyNode(&node, graph, nodes, 2));
    SHOW(cudaGraphAddDependencies(graph, &a, &b, NO_DATA 1));
    SHOW(cudaGraphAddDependencies(graph, &a, &a, NO_DATA 1));
    SHOW(cudaGraphRemoveDependencies(graph, &b, &c, NO_DATA 1));
    SHOW(cudaGraphAddDependencies(graph, &b, &a, NO_DATA 1));
    SHOW(cudaGraphInstantiate(&exec, graph, 0));
    cudaGraphInstantiateParams how = {};
    SHOW(cudaGraphInstantiateWithParams(&exec, graph, &how));
    printf("result %d\n", how.result_out);
    SHOW(cudaGraphRemoveDependencies(graph, &b, &a, NO_DATA 1));

    count = 4;
    SHOW(cudaGraphGetNodes(graph, nodes, &count));
    printf("%zu: %d %d %d %d\n", count, nodes[0] == a, nodes[1] == b, nodes[2] == c, nodes[3] == nullptr);
    count = 2;
    SHOW(cudaGraphGetNodes(graph, nodes, &count));
    printf("%zu\n", count);
    count = 0;
    SHOW(cudaGraphGetNodes(graph, nodes, &count));
    printf("%zu\n", count);
    SHOW(cudaGraphGetNodes(graph, nodes, nullptr));
    count = 4;
    SHOW(cudaGraphGetEdges(graph, nodes, ends, NO_DATA &count));
    printf("%zu: %d %d\n", count, nodes[0] == a, ends[0] == b);
    SHOW(cudaGraphGetRootNodes(graph, nullptr, &count));
    printf("%zu\n", count);
    SHOW(cudaGraphNodeGetDependentNodes(a, nullptr, NO_DATA &count));
    printf("%zu\n", count);
    SHOW(cudaGraphClone(&second, graph));
    SHOW(cudaGraphNodeFindInClone(&node, b, second));
    SHOW(cudaGraphNodeFindInClone(&node, b, empty()));
    SHOW(cudaGraphDestroyNode(a));
    SHOW(cudaGraphNodeGetDependencies(b, nullptr, NO_DATA &count));
    printf("%zu\n", count);
    cudaMemsetParams fill;
    SHOW(cudaGraphMemsetNodeGetParams(b, &fill));
    fill = {device, 0, 0, 4, 1, 1};
    SHOW(cudaGraphMemsetNodeSetParams(b, &fill));

    SHOW(addFill(graph, {device, 0, 0, 4, 16, 1}));
    SHOW(addFill(graph, {device, 0, 0, 4, 4096, 1}));
    SHOW(addFill(graph, {device, 0, 0, 3, 1, 1}));
    SHOW(addFill(graph, {device, 0, 0, 4, 0, 1}));
    SHOW(addFill(graph, {device, 0, 0, 4, 1, 0}));
    SHOW(addFill(graph, {device, 4, 0, 4, 2, 2}));
    SHOW(addFill(graph, {device, 0, 0x1234, 1, 4, 1}));
    SHOW(addFill(graph, {nullptr, 0, 0, 4, 1, 1}));
    SHOW(addCopy(graph, device, pinned, 64));
    SHOW(addCopy(graph, device, pinned, 0));
    SHOW(addCopy(graph, device, pinned, 4096));
    SHOW(addCopy(graph, nullptr, pinned, 4));
    SHOW(cudaGraphAddMemcpyNodeToSymbol(&node, graph, nullptr, 0, table, pinned, 16, 0, cudaMemcpyHostToDevice));
    SHOW(cudaGraphAddMemcpyNodeToSymbol(&node, graph, nullptr, 0, table, pinned, 32, 0, cudaMemcpyHostToDevice));
    for (size_t pitch : {0, 4}) {
        for (size_t rows : {1, 2}) {
            cudaMemcpy3DParms copy = {};
            copy.srcPtr = make_cudaPitchedPtr(pinned, pitch, 0, 0);
            copy.dstPtr = make_cudaPitchedPtr(device, pitch, 0, 0);
            copy.extent = make_cudaExtent(8, rows, 1);
            copy.kind = cudaMemcpyHostToDevice;
            printf("a pitch of %zu for %zu rows\n", pitch, rows);
            SHOW(cudaGraphAddMemcpyNode(&node, graph, nullptr, 0, &copy));
            SHOW(cudaMemcpy3D(&copy));
        }
    }
    cudaHostNodeParams host = {nullptr, nullptr};
    SHOW(cudaGraphAddHostNode(&node, graph, nullptr, 0, &host));
    SHOW(cudaGraphAddEventRecordNode(&node, graph, nullptr, 0, nullptr));
    SHOW(cudaGraphAddChildGraphNode(&node, graph, nullptr, 0, second));
    cudaGraph_t child;
    SHOW(cudaGraphChildGraphNodeGetGraph(node, &child));
    printf("a copy: %d\n", child != second);
    SHOW(cudaGraphDestroy(child));
    SHOW(cudaGraphAddEventRecordNode(&node, second, nullptr, 0, event));
    SHOW(cudaGraphAddChildGraphNode(&node, graph, nullptr, 0, second));
}

void update(const char *label, cudaGraph_t from, cudaGraph_t to) {
    cudaGraphExecUpdateResultInfo info = {};
    cudaGraphInstantiate(&exec, from, 0);
    show(label, cudaGraphExecUpdate(exec, to, &info));
    printf("result %d, node %d, from %d\n", info.result, info.errorNode != nullptr, info.errorFromNode != nullptr);
}

// Each kernel comes after the one with that index, or after none.
cudaGraph_t kernels(std::initializer_list<int> after, cudaKernelNodeParams how = kernel()) {
    cudaGraph_t made = empty();
    int next = 0;
    for (int index : after) addKernel(&nodes[next++], made, index < 0 ? nullptr : nodes[index], how);
    return made;
}

cudaGraph_t filling(cudaMemsetParams how) {
    cudaGraph_t made = empty();
    addFill(made, how);
    return made;
}

cudaGraph_t copying(void *to, void *from, size_t bytes) {
    cudaGraph_t made = empty();
    addCopy(made, to, from, bytes);
    return made;
}

cudaGraph_t allocating(size_t bytes, bool frees) {
    cudaGraph_t made = empty();
    addAllocation(made, bytes);
    if (frees) cudaGraphAddMemFreeNode(&b, made, &a, 1, allocated);
    return made;
}

#define UPDATE(...) update(#__VA_ARGS__, __VA_ARGS__)

void updating() {
    UPDATE(kernels({-1, 0}), kernels({-1, 0}, kernel(2)));
    UPDATE(kernels({-1}), kernels({-1}, {(void *)nothing, dim3(1), dim3(1), 0, nullptr, nullptr}));
    UPDATE(kernels({-1, 0}), kernels({-1}));
    UPDATE(kernels({-1, 0}), kernels({-1, -1}));
    UPDATE(kernels({-1, 0, 1}), kernels({-1, 0, 0}));
    UPDATE(kernels({-1, -1, 0, 1}), kernels({-1, 0, -1, 2}));
    UPDATE(kernels({-1, -1, 0, 1}), kernels({-1, -1, 1, 0}));
    UPDATE(kernels({-1}), filling({device, 0, 0, 4, 1, 1}));
    UPDATE(filling({device, 0, 0, 4, 1, 1}), filling({device + 1, 0, 5, 4, 2, 1}));
    UPDATE(filling({device, 0, 0, 4, 1, 1}), filling({device, 0, 5, 1, 4, 1}));
    UPDATE(filling({device, 16, 0, 4, 2, 2}), filling({device, 16, 5, 4, 2, 2}));
    UPDATE(filling({device, 16, 0, 4, 2, 2}), filling({device, 16, 5, 4, 2, 3}));
    UPDATE(filling({device, 16, 0, 4, 2, 2}), filling({device, 8, 5, 4, 2, 2}));
    UPDATE(copying(device, pinned, 4), copying(device + 1, pinned + 1, 8));
    UPDATE(copying(device, pinned, 4), copying(pinned, device, 4));
    UPDATE(copying(device, pinned, 4), copying(device, device + 1, 4));
    UPDATE(copying(device, pinned, 4), copying(device, &value, 4));
    UPDATE(copying(device, &value, 4), copying(device + 1, &value, 4));
    UPDATE(allocating(64, true), allocating(64, true));
    UPDATE(allocating(64, true), allocating(64 << 20, true));

    graph = copying(device, pinned, 4);
    addKernel(&a, graph, node);
    cudaGraphAddEmptyNode(&b, graph, &a, 1);
    cudaGraphInstantiate(&exec, graph, 0);
    addKernel(&c, graph, b);
    cudaKernelNodeParams how = kernel(), tooLarge = kernel(2000);
    SHOW(cudaGraphExecKernelNodeSetParams(exec, a, &how));
    SHOW(cudaGraphExecKernelNodeSetParams(exec, a, &tooLarge));
    SHOW(cudaGraphExecKernelNodeSetParams(exec, b, &how));
    SHOW(cudaGraphExecKernelNodeSetParams(exec, c, &how));
    SHOW(cudaGraphExecMemcpyNodeSetParams1D(exec, node, device, pinned, 8, cudaMemcpyDefault));
    SHOW(cudaGraphExecMemcpyNodeSetParams1D(exec, node, device, pinned, 0, cudaMemcpyDefault));
    SHOW(cudaGraphExecMemcpyNodeSetParams1D(exec, node, pinned, device, 8, cudaMemcpyDefault));
    SHOW(cudaGraphNodeSetEnabled(exec, a, 0));
    SHOW(cudaGraphNodeSetEnabled(exec, b, 0));
    SHOW(cudaGraphUpload(exec, stream));
    cudaGraphExecUpdateResultInfo info = {};
    SHOW(cudaGraphExecUpdate(nullptr, graph, &info));
    printf("result %d\n", info.result);
    cudaGraphInstantiate(&exec, kernels({-1}), 0);
    a = nodes[0];
    SHOW(cudaGraphExecUpdate(exec, kernels({-1}), &info));
    SHOW(cudaGraphExecKernelNodeSetParams(exec, a, &how));
    SHOW(cudaGraphExecKernelNodeSetParams(exec, nodes[0], &how));
    cudaMemsetParams fill = {device, 16, 0, 4, 2, 2};
    cudaGraphInstantiate(&exec, filling(fill), 0);
    fill.pitch = 8;
    SHOW(cudaGraphExecMemsetNodeSetParams(exec, node, &fill));
    fill = {device, 16, 0, 4, 2, 1};
    SHOW(cudaGraphExecMemsetNodeSetParams(exec, node, &fill));
    graph = empty();
    cudaGraphAddChildGraphNode(&a, graph, nullptr, 0, kernels({-1, 0}));
    cudaGraphInstantiate(&exec, graph, 0);
    SHOW(cudaGraphExecChildGraphNodeSetParams(exec, a, kernels({-1, -1})));
}

void footprint() {
    for (int which = 0; which < 4; which++) {
        size_t bytes = 1;
        cudaDeviceGetGraphMemAttribute(0, (cudaGraphMemAttributeType)which, &bytes);
        printf("%zu%c", bytes >> 20, which < 3 ? ' ' : '\n');
    }
}

void memory() {
    footprint();
    SHOW(addAllocation(empty(), 0));
    SHOW(addAllocation(empty(), 64, 9));
    SHOW(cudaGraphAddMemFreeNode(&b, empty(), nullptr, 0, device));
    SHOW(cudaGraphAddMemFreeNode(&b, empty(), nullptr, 0, nullptr));
    graph = allocating(64, true);
    SHOW(cudaGraphAddMemFreeNode(&c, graph, &b, 1, allocated));
    SHOW(cudaGraphAddMemFreeNode(&c, empty(), nullptr, 0, allocated));
    SHOW(cudaGraphClone(&second, graph));
    SHOW(cudaGraphAddChildGraphNode(&c, empty(), nullptr, 0, graph));
    SHOW(cudaGraphRemoveDependencies(graph, &a, &b, NO_DATA 1));
    SHOW(cudaGraphDestroyNode(b));
    SHOW(cudaGraphInstantiate(&exec, graph, 0));
    SHOW(cudaGraphInstantiate(&another, graph, 0));
    SHOW(cudaGraphLaunch(exec, stream));
    SHOW(cudaGraphLaunch(exec, stream));
    SHOW(cudaStreamSynchronize(stream));
    footprint();
    SHOW(cudaFree(allocated));
    SHOW(cudaGraphExecDestroy(exec));
    SHOW(cudaGraphInstantiate(&another, graph, 0));
    SHOW(cudaDeviceGraphMemTrim(0));
    footprint();

    graph = allocating(40 << 20, false);
    SHOW(cudaGraphAddMemFreeNode(&b, graph, nullptr, 0, allocated));
    graph = allocating(40 << 20, false);
    SHOW(cudaGraphInstantiate(&exec, graph, 0));
    SHOW(cudaFree(allocated));
    SHOW(cudaGraphLaunch(exec, stream));
    SHOW(cudaGraphLaunch(exec, stream));
    SHOW(cudaStreamSynchronize(stream));
    SHOW(cudaDeviceGraphMemTrim(0));
    footprint();
    SHOW(cudaFree(allocated));
    footprint();
    second = empty();
    SHOW(cudaGraphAddMemFreeNode(&b, second, nullptr, 0, allocated));
    SHOW(cudaGraphInstantiate(&another, second, 0));
    SHOW(cudaGraphLaunch(another, stream));
    SHOW(cudaGraphLaunch(exec, stream));
    SHOW(cudaGraphLaunch(another, stream));
    SHOW(cudaGraphLaunch(another, stream));
    SHOW(cudaGraphExecDestroy(exec));
    SHOW(cudaGraphInstantiate(&exec, graph, cudaGraphInstantiateFlagAutoFreeOnLaunch));
    SHOW(cudaGraphLaunch(exec, stream));
    SHOW(cudaGraphLaunch(exec, stream));
    SHOW(cudaStreamSynchronize(stream));
    SHOW(cudaGraphExecDestroy(exec));
    SHOW(cudaGraphDestroy(graph));
    SHOW(cudaFree(allocated));
    SHOW(cudaDeviceGraphMemTrim(0));
    size_t bytes = 1;
    SHOW(cudaDeviceSetGraphMemAttribute(0, cudaGraphMemAttrUsedMemHigh, &bytes));
    bytes = 0;
    SHOW(cudaDeviceSetGraphMemAttribute(0, cudaGraphMemAttrUsedMemCurrent, &bytes));
    SHOW(cudaDeviceSetGraphMemAttribute(0, cudaGraphMemAttrUsedMemHigh, &bytes));
    footprint();
}

void texts() {
    for (int number : {401, 900, 901, 902, 903, 904, 905, 906, 907, 908, 910}) {
        printf("%s: %s\n", cudaGetErrorName((cudaError_t)number), cudaGetErrorString((cudaError_t)number));
    }
}

int main() {
    cudaStreamCreate(&stream);
    cudaEventCreate(&event);
    cudaMalloc(&device, 64);
    cudaMallocHost(&pinned, 64);
    building();
    updating();
    memory();
    texts();
}
