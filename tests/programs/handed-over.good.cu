// One thread waits for the GPU, and tells another by each of the usual means.
#include <atomic>
#include <condition_variable>
#include <cstdio>
#include <future>
#include <mutex>
#include <pthread.h>
#include <semaphore.h>
#include <thread>

int *value;

__global__ void increment(int *at) { *at += 1; }

void compute() {
    increment<<<1, 1, 0, cudaStreamPerThread>>>(value);
    cudaStreamSynchronize(cudaStreamPerThread);
}

template <typename Signal, typename Wait> void handOver(Signal signal, Wait wait) {
    std::thread worker([&] { compute(); signal(); });
    wait();
    printf("%d ", *value);
    compute();
    worker.join();
}

int main() {
    cudaMallocManaged(&value, sizeof(int));
    *value = 0;
    std::atomic<bool> flag{false};
    handOver([&] { flag = true; }, [&] { while (!flag) {} });
    volatile bool oldFlag = false;
    handOver([&] { oldFlag = true; }, [&] { while (!oldFlag) {} });
    std::promise<void> promise;
    handOver([&] { promise.set_value(); }, [&] { promise.get_future().wait(); });
    sem_t semaphore;
    sem_init(&semaphore, 0, 0);
    handOver([&] { sem_post(&semaphore); }, [&] { sem_wait(&semaphore); });
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, nullptr, 2);
    handOver([&] { pthread_barrier_wait(&barrier); }, [&] { pthread_barrier_wait(&barrier); });
    std::mutex lock;
    std::condition_variable changed;
    bool isDone = false;
    handOver([&] { std::lock_guard<std::mutex> held(lock); isDone = true; changed.notify_one(); },
             [&] { std::unique_lock<std::mutex> held(lock); changed.wait(held, [&] { return isDone; }); });
    std::async(std::launch::async, compute).get();
    pthread_t thread;
    pthread_create(&thread, nullptr, [](void *) -> void * { compute(); return nullptr; }, nullptr);
    pthread_join(thread, nullptr);
    printf("%d\n", *value);
    cudaFree(value);
}
