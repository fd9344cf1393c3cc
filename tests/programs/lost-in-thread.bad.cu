// What another thread or a thread_local variable still points to is not lost.
#include <cstdio>
#include <future>
#include <thread>
#include <unistd.h>

thread_local float *scratch;

void work() {
    float *tile;
    cudaMalloc(&tile, 1024); // BUG leak
}

void keep(std::promise<void> *ready) {
    float *held;
    cudaMalloc(&held, 1024);
    cudaMalloc(&scratch, 1024);
    ready->set_value();
    pause();
}

int main() {
    cudaMalloc(&scratch, 1024);
    std::thread(work).join();
    auto *ready = new std::promise<void>;
    std::thread(keep, ready).detach();
    ready->get_future().wait();
    puts("done");
}
