// However long a host function takes, nothing has waited for it.
#include <cstdio>
#include <unistd.h>

void CUDART_CB answer(void *to) {
    usleep(300 * 1000);
    *(int *)to = 42;
}

int main() {
    int result = 0;
    cudaLaunchHostFunc(0, answer, &result);
    printf("%d\n", result); // BUG missing_sync
    cudaDeviceSynchronize();
}
