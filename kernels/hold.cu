// Keeps a stream busy for a fixed time, so that the host can queue work behind it.
// Events around that work then time the GPU alone, and not the host's launch calls.
#include "element.cuh"

extern "C" __global__ void hold(u64 cycles) {
    for (i64 start = clock64(); u64(clock64() - start) < cycles;) {}
}
