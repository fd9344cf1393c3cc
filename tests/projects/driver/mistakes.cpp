// Makes the mistake that its argument names, on the line whose comment has that name.
#include <cuda.h>

#include <cstdio>
#include <string>

int main(int, char **argv) {
    std::string mistake = argv[1];
    CUcontext context;
    CUmodule module;
    CUfunction add;
    CUdeviceptr in, out;
    int len = 32, *result;
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    if (mistake == "invalid_argument") cuMemAlloc(&in, 128);  // invalid_argument
    cuCtxSetCurrent(context);
    cuModuleLoad(&module, "kernels.ptx");
    cuModuleGetFunction(&add, module, "add");
    cuMemAlloc(&in, mistake == "out_of_bounds" ? 124 : 128);
    cuMemAlloc(&out, 128);
    cuMemAllocHost((void **)&result, 128);
    cuMemsetD32(in, 1, mistake == "out_of_bounds" ? 31 : 32);
    void *arguments[] = {&out, &in, &len};
    if (mistake == "host_access_to_device_memory") arguments[0] = (void *)out;
    cuLaunchKernel(add, 1, 1, 1, 32, 1, 1, 0, 0, arguments, nullptr);  // host_access_to_device_memory
    cuMemcpyDtoHAsync(result, out, 128, 0);
    if (mistake != "missing_sync") cuCtxSynchronize();
    printf("%d\n", result[0]);  // missing_sync
    cuMemFree(in);
    if (mistake == "double_free") cuMemFree(in);  // double_free
    cuMemFree(out);
    cuMemFreeHost(result);
}
