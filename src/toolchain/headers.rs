//! Stand-ins for the headers that pasted code includes. NVRTC has what they declare for device code built in.

/// Names, separated by spaces, and the text that they share.
pub const HEADERS: [(&str, &str); 4] = [
    ("math.h cmath float.h cfloat limits.h climits", include_str!("numbers.h")),
    (
        "cuda.h cuda_runtime.h cuda_runtime_api.h device_launch_parameters.h stdio.h cstdio stdlib.h cstdlib \
         string.h cstring assert.h cassert iostream",
        "typedef unsigned uint; namespace std {}",
    ),
    ("stddef.h cstddef", "namespace std { using ::size_t; }"),
    (
        "stdint.h cstdint",
        "typedef signed char int8_t; typedef short int16_t; typedef int int32_t; typedef long int64_t; \
         typedef unsigned char uint8_t; typedef unsigned short uint16_t; typedef unsigned uint32_t; \
         typedef unsigned long uint64_t; typedef long intptr_t; typedef unsigned long uintptr_t; \
         namespace std { using ::int8_t; using ::int16_t; using ::int32_t; using ::int64_t; using ::uint8_t; \
         using ::uint16_t; using ::uint32_t; using ::uint64_t; using ::intptr_t; using ::uintptr_t; }",
    ),
];
