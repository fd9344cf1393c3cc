// Prints what the runtime answers to good and bad calls during a stream capture, and what becomes of the capture.
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <thread>
#include <vector>

__device__ int table[4];

__global__ void nothing() {}

void CUDART_CB noWork(void *) {}

void CUDART_CB noCallback(cudaStream_t, cudaError_t, void *) {}

typedef std::function<cudaError_t()> Call;

const cudaStreamCaptureMode GLOBAL = cudaStreamCaptureModeGlobal, LOCAL = cudaStreamCaptureModeThreadLocal,
                            RELAXED = cudaStreamCaptureModeRelaxed;

cudaStream_t stream, blocking, apart, other;
cudaEvent_t event, earlier;
cudaGraphExec_t exec;
cudaGraph_t graph;
int *device, *pinned, *managed, *spare, *sparePinned, *pooled, pageable[1024];
void *fresh;
// Keeps a pointer to every allocation, since most are never freed.
std::vector<void *> kept;

// Without "cudaError" in front.
const char *name(cudaError_t status) { return status == cudaSuccess ? "ok" : cudaGetErrorName(status) + 9; }

void show(const char *label, cudaError_t status) {
    printf("%s: %s\n", label, name(status));
    cudaGetLastError();
}

cudaError_t launchOn(cudaStream_t on, int threads = 1) {
    nothing<<<1, threads, 0, on>>>();
    return cudaGetLastError();
}

cudaError_t onThread(Call call) {
    cudaError_t status;
    std::thread([&] { status = call(); }).join();
    return status;
}

// Prints the call's status, the capture's, that of its end, and the number of nodes.
void during(cudaStream_t captured, cudaStreamCaptureMode mode, Call call) {
    stream = captured;
    cudaMalloc(&spare, 64);
    cudaMallocHost(&sparePinned, 64);
    cudaMallocAsync(&pooled, 64, other);
    cudaEventRecord(earlier, other);
    cudaDeviceSynchronize();
    cudaStreamBeginCapture(stream, mode);
    launchOn(stream);
    cudaError_t status = call();
    kept.insert(kept.end(), {spare, sparePinned, pooled, fresh});
    cudaStreamCaptureStatus state;
    cudaStreamIsCapturing(stream, &state);
    cudaGraph_t made = nullptr;
    cudaError_t end = cudaStreamEndCapture(stream, &made);
    size_t nodes = 0;
    if (made) {
        cudaGraphGetNodes(made, nullptr, &nodes);
        cudaGraphDestroy(made);
    }
    printf(" [%s %d %s %zu]", name(status), state, name(end), nodes);
    cudaGetLastError();
}

void inEachMode(const char *label, Call call) {
    printf("%s:", label);
    during(blocking, GLOBAL, call);
    during(apart, GLOBAL, call);
    during(blocking, RELAXED, call);
    during(apart, RELAXED, call);
    printf("\n");
}

void fromAnotherThread(const char *label, Call call) {
    printf("%s from another thread:", label);
    for (cudaStreamCaptureMode mode : {GLOBAL, LOCAL, RELAXED}) during(apart, mode, [&] { return onThread(call); });
    printf("\n");
}

cudaError_t withMode(cudaStreamCaptureMode mode, Call call) {
    cudaThreadExchangeStreamCaptureMode(&mode);
    cudaError_t status = call();
    cudaThreadExchangeStreamCaptureMode(&mode);
    return status;
}

void branch() {
    cudaEventRecord(event, stream);
    cudaStreamWaitEvent(other, event);
}

#define TRY(...) inEachMode(#__VA_ARGS__, [] { return __VA_ARGS__; })
#define TRY_BESIDE(...) fromAnotherThread(#__VA_ARGS__, [] { return __VA_ARGS__; })
#define SHOW(...) show(#__VA_ARGS__, __VA_ARGS__)

size_t size;
float time_taken;
unsigned flags;
int number;
cudaStreamCaptureStatus state;
cudaStream_t madeStream;
cudaEvent_t madeEvent;
cudaGraphExec_t madeExec;
cudaFuncAttributes attributes;
cudaPointerAttributes about;
cudaGraphExecUpdateResultInfo result;

void memory() {
    TRY(cudaMalloc(&fresh, 64));
    TRY(cudaMalloc(&fresh, 0));
    TRY(cudaMallocManaged(&fresh, 64));
    TRY(cudaMallocHost(&fresh, 64));
    TRY(cudaMallocPitch(&fresh, &size, 64, 2));
    TRY(cudaFree(spare));
    TRY(cudaFree(nullptr));
    TRY(cudaFreeHost(sparePinned));
    TRY(cudaHostRegister(malloc(8192), 4096, 0));
    TRY(cudaHostUnregister(pageable));
    TRY(cudaMallocAsync(&fresh, 64, stream));
    TRY(cudaMallocAsync(&fresh, 0, stream));
    TRY(cudaMallocAsync(&fresh, 64, other));
    TRY(cudaFreeAsync(pooled, other));
    TRY(cudaFreeAsync(pooled, stream));
    TRY(cudaFreeAsync(spare, stream));
    TRY(cudaFreeAsync(nullptr, stream));
    TRY((cudaMallocAsync(&fresh, 64, stream), cudaFreeAsync(fresh, stream)));
    TRY((cudaMallocAsync(&fresh, 64, stream), cudaFreeAsync(fresh, stream), cudaFreeAsync(fresh, stream)));
    TRY(cudaMemGetInfo(&size, &size));
    TRY(cudaPointerGetAttributes(&about, device));
    TRY(cudaGetSymbolAddress(&fresh, table));
}

void work() {
    TRY(launchOn(stream));
    TRY(launchOn(stream, 2000));
    TRY(launchOn(0));
    TRY(launchOn(cudaStreamPerThread));
    TRY(launchOn(other));
    TRY(cudaMemcpy(device, pinned, 4, cudaMemcpyHostToDevice));
    TRY(cudaMemcpy(device, pinned, 0, cudaMemcpyHostToDevice));
    TRY(cudaMemcpyToSymbol(table, pageable, 4));
    TRY(cudaMemset(device, 0, 4));
    TRY(cudaMemcpyAsync(device, pinned, 4, cudaMemcpyHostToDevice, stream));
    TRY(cudaMemcpyAsync(device, pageable, 4, cudaMemcpyHostToDevice, stream));
    TRY(cudaMemcpyAsync(pageable, device, 4, cudaMemcpyDeviceToHost, stream));
    TRY(cudaMemcpyAsync(pageable, pinned, 4, cudaMemcpyHostToHost, stream));
    TRY(cudaMemcpyAsync(pageable, device, 4, cudaMemcpyDeviceToHost, other));
    TRY(cudaMemcpyAsync(device, pinned, 0, cudaMemcpyHostToDevice, stream));
    TRY(cudaMemcpyAsync(device, pageable, 4096, cudaMemcpyHostToDevice, stream));
    TRY(cudaMemcpy2DAsync(device, 16, pinned, 16, 8, 2, cudaMemcpyHostToDevice, stream));
    TRY(cudaMemcpyToSymbolAsync(table, pinned, 4, 0, cudaMemcpyHostToDevice, stream));
    TRY(cudaMemsetAsync(device, 0, 4, stream));
    TRY(cudaMemsetAsync(device, 0, 0, stream));
    TRY(cudaMemsetAsync(device, 0, 4096, stream));
    TRY(cudaLaunchHostFunc(stream, noWork, nullptr));
    TRY(cudaStreamAddCallback(stream, noCallback, nullptr, 0));
    TRY(cudaStreamAttachMemAsync(stream, managed));
#if CUDART_VERSION >= 13000
    TRY(cudaMemPrefetchAsync(managed, 4, cudaMemLocation{cudaMemLocationTypeDevice, 0}, 0, stream));
#endif
    TRY(cudaGraphLaunch(exec, 0));
    TRY(cudaGraphLaunch(exec, stream));
    TRY(cudaGraphLaunch(exec, other));
    TRY(cudaGraphUpload(exec, stream));
    TRY(cudaGraphInstantiate(&madeExec, graph, 0));
}

void waits() {
    TRY(cudaDeviceSynchronize());
    TRY(cudaStreamSynchronize(stream));
    TRY(cudaStreamSynchronize(other));
    TRY(cudaStreamSynchronize(0));
    TRY(cudaStreamQuery(stream));
    TRY(cudaStreamQuery(other));
    TRY(cudaEventSynchronize(earlier));
    TRY(cudaEventQuery(earlier));
    TRY(cudaEventElapsedTime(&time_taken, earlier, earlier));
    TRY(cudaEventRecord(event, stream));
    TRY(cudaEventRecord(event, 0));
    TRY(cudaEventRecordWithFlags(event, stream, cudaEventRecordExternal));
    TRY((cudaEventRecord(event, stream), cudaEventSynchronize(event)));
    TRY((cudaEventRecord(event, stream), cudaEventQuery(event)));
    TRY((cudaEventRecord(event, stream), cudaEventElapsedTime(&time_taken, event, event)));
    TRY((cudaEventRecord(event, stream), cudaStreamWaitEvent(0, event)));
    TRY((cudaEventRecord(event, stream), cudaStreamWaitEvent(stream, event, cudaEventWaitExternal)));
    TRY(cudaStreamWaitEvent(stream, earlier));
    TRY(cudaStreamWaitEvent(stream, earlier, cudaEventWaitExternal));
    TRY((cudaEventCreate(&madeEvent), cudaStreamWaitEvent(stream, madeEvent)));
    TRY((branch(), cudaSuccess));
    TRY((branch(), launchOn(other)));
    TRY((branch(), launchOn(other), cudaEventRecord(event, other), cudaStreamWaitEvent(stream, event)));
    TRY((branch(), cudaStreamSynchronize(other)));
    TRY((cudaStreamSynchronize(stream), launchOn(stream)));
    TRY((cudaStreamSynchronize(stream), cudaEventRecord(event, stream)));
    TRY((cudaStreamSynchronize(stream), cudaMalloc(&fresh, 64)));
    TRY((cudaStreamSynchronize(stream), cudaGetLastError(), launchOn(0)));
    TRY((cudaStreamSynchronize(stream), cudaStreamGetCaptureInfo(stream, &state)));
}

void others() {
    TRY(cudaStreamCreate(&madeStream));
    TRY((cudaStreamCreate(&madeStream), cudaStreamDestroy(madeStream)));
    TRY(cudaStreamGetFlags(stream, &flags));
    TRY(cudaStreamGetFlags(0, &flags));
    TRY(cudaStreamGetPriority(stream, &number));
    TRY(cudaStreamIsCapturing(0, &state));
    TRY(cudaStreamBeginCapture(stream, GLOBAL));
    TRY(cudaFuncGetAttributes(&attributes, nothing));
    TRY(cudaDeviceSetLimit(cudaLimitStackSize, 2048));
    TRY(cudaSetDevice(0));
    TRY(cudaFuncSetAttribute(nothing, cudaFuncAttributeMaxDynamicSharedMemorySize, 1024));
    TRY(cudaGraphExecUpdate(exec, graph, &result));
    TRY((cudaEventCreate(&madeEvent), cudaEventRecord(madeEvent, stream), cudaEventDestroy(madeEvent)));
    TRY((cudaEventCreate(&madeEvent), cudaEventQuery(madeEvent)));
    TRY(cudaDeviceGraphMemTrim(0));
    TRY(withMode(RELAXED, [] { return cudaMalloc(&fresh, 64); }));
    TRY(withMode(LOCAL, [] { return cudaMalloc(&fresh, 64); }));
    TRY_BESIDE(cudaMalloc(&fresh, 64));
    TRY_BESIDE(withMode(LOCAL, [] { return cudaMalloc(&fresh, 64); }));
    TRY_BESIDE(cudaStreamSynchronize(other));
    TRY_BESIDE(cudaDeviceSynchronize());
    TRY_BESIDE(launchOn(stream));
    printf("thread-local:");
    during(apart, LOCAL, [] { return cudaMalloc(&fresh, 64); });
    printf("\n");
}

void ends() {
    cudaGraph_t made, second;
    stream = apart;
    SHOW(cudaStreamBeginCapture(0, GLOBAL));
    SHOW(cudaStreamBeginCapture(stream, (cudaStreamCaptureMode)7));
    SHOW(cudaStreamEndCapture(stream, &made));
    SHOW(cudaEventRecordWithFlags(event, stream, cudaEventRecordExternal));
    SHOW(cudaStreamWaitEvent(stream, earlier, cudaEventWaitExternal));
    SHOW(cudaStreamBeginCapture(cudaStreamPerThread, GLOBAL));
    SHOW(cudaStreamEndCapture(cudaStreamPerThread, &made));

    puts("an event of a capture that has ended");
    cudaStreamBeginCapture(stream, GLOBAL);
    launchOn(stream);
    cudaEventRecord(event, stream);
    SHOW(cudaStreamEndCapture(stream, &made));
    SHOW(cudaEventQuery(event));
    SHOW(cudaEventSynchronize(event));
    SHOW(cudaEventElapsedTime(&time_taken, event, event));
    SHOW(cudaStreamWaitEvent(other, event));
    cudaStreamBeginCapture(stream, GLOBAL);
    SHOW(cudaStreamWaitEvent(stream, event));
    SHOW(cudaStreamEndCapture(stream, &made));
    cudaStreamBeginCapture(stream, GLOBAL);
    SHOW(cudaStreamWaitEvent(stream, event, cudaEventWaitExternal));
    SHOW(cudaStreamEndCapture(stream, &made));
    cudaStreamBeginCapture(stream, GLOBAL);
    SHOW(cudaEventRecordWithFlags(event, stream, cudaEventRecordExternal));
    SHOW(cudaStreamEndCapture(stream, &made));
    SHOW(cudaEventQuery(event));
    cudaGraphInstantiate(&madeExec, made, 0);
    SHOW(cudaGraphLaunch(madeExec, stream));
    SHOW(cudaEventSynchronize(event));

    puts("two captures");
    cudaStreamBeginCapture(stream, RELAXED);
    cudaStreamBeginCapture(other, RELAXED);
    cudaEventRecord(event, stream);
    SHOW(cudaStreamWaitEvent(other, event));
    SHOW(cudaStreamEndCapture(other, &second));
    SHOW(cudaStreamEndCapture(stream, &made));

    puts("the graph of a capture that goes on");
    cudaStreamBeginCapture(stream, RELAXED);
    SHOW(cudaStreamGetCaptureInfo(stream, &state, nullptr, &second));
    SHOW(cudaGraphDestroy(second));
    SHOW(cudaStreamEndCapture(stream, &made));
    printf("same graph: %d\n", made == second);

    puts("a stream that is destroyed");
    cudaStreamCreate(&madeStream);
    cudaStreamBeginCapture(madeStream, GLOBAL);
    SHOW(cudaStreamDestroy(madeStream));
    SHOW(cudaDeviceSynchronize());

    puts("ended on another stream");
    cudaStreamBeginCapture(stream, RELAXED);
    branch();
    SHOW(cudaStreamEndCapture(other, &second));
    SHOW(cudaStreamEndCapture(stream, &made));

    for (cudaStreamCaptureMode mode : {RELAXED, GLOBAL}) {
        printf("ended on another thread, in mode %d\n", mode);
        cudaStreamBeginCapture(stream, mode);
        SHOW(onThread([&] { return cudaStreamEndCapture(stream, &made); }));
        SHOW(cudaStreamEndCapture(stream, &made));
    }
}

int main() {
    cudaStreamCreate(&blocking);
    cudaStreamCreateWithFlags(&apart, cudaStreamNonBlocking);
    cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
    cudaEventCreate(&event);
    cudaEventCreate(&earlier);
    cudaMalloc(&device, 64);
    cudaMemset(device, 0, 64);
    cudaMallocHost(&pinned, 64);
    cudaMallocManaged(&managed, 64);
    for (int i = 0; i < 16; i++) pinned[i] = 0;
    cudaGetSymbolAddress(&fresh, table);
    cudaStreamBeginCapture(apart, GLOBAL);
    launchOn(apart);
    cudaStreamEndCapture(apart, &graph);
    cudaGraphInstantiate(&exec, graph, 0);
    memory();
    work();
    waits();
    others();
    ends();
}
