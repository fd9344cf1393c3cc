// A host function that needs the program's lock, and a launch from a function that runs at exit.
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>

std::mutex lock;
std::condition_variable changed;
bool is_done;
int *value;

__global__ void add(int *a, int n) { *a += n; }

void CUDART_CB finish(void *) {
    std::lock_guard<std::mutex> held(lock);
    is_done = true;
    changed.notify_one();
}

void last_words() {
    add<<<1, 1>>>(value, 10);
    cudaDeviceSynchronize();
    printf("%d at exit\n", *value);
    cudaFreeHost(value);
}

int main() {
    cudaMallocHost(&value, sizeof(int));
    *value = 1;
    add<<<1, 1>>>(value, 2);
    std::unique_lock<std::mutex> held(lock);
    cudaLaunchHostFunc(0, finish, nullptr);
    changed.wait(held, [] { return is_done; });
    printf("%d\n", *value);
    atexit(last_words);
}
