// What the driver alone allows one thread: small launches, each timed by an event, with one wait for a batch.
// It prints the microseconds a launch that go on queueing, on waiting, and on reading the events.
#include <chrono>
#include <cstdio>

// 64 connections make two batches: one runs while the other's replies are sent.
constexpr int BATCH = 32, ROUNDS = 2000, LEN = 100;

__global__ void negate(float *a) { a[threadIdx.x] = -a[threadIdx.x]; }

template <class Work> double microseconds(Work work) {
    auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

int main() {
    float *a, ms;
    cudaStream_t stream;
    cudaEvent_t events[BATCH + 1];
    cudaMalloc(&a, LEN * sizeof(float));
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    for (cudaEvent_t &event : events) cudaEventCreate(&event);
    negate<<<1, LEN, 0, stream>>>(a);

    double queueing = 0, waiting = 0, reading = 0;
    for (int round = 0; round < ROUNDS; round++) {
        queueing += microseconds([&] {
            cudaEventRecord(events[0], stream);
            for (int i = 1; i <= BATCH; i++) {
                negate<<<1, LEN, 0, stream>>>(a);
                cudaEventRecord(events[i], stream);
            }
        });
        waiting += microseconds([&] { cudaStreamSynchronize(stream); });
        reading += microseconds([&] {
            for (int i = 1; i <= BATCH; i++) cudaEventElapsedTime(&ms, events[i - 1], events[i]);
        });
    }
    printf("%f %f %f\n", queueing / BATCH / ROUNDS, waiting / BATCH / ROUNDS, reading / BATCH / ROUNDS);
    return cudaGetLastError();
}
