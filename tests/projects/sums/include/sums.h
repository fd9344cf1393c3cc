#pragma once

#ifdef __cplusplus
extern "C" {
#endif

// 1, 2, 3 and so on, from malloc.
int *count_up(int len);

// A copy on the device, made by several threads.
int *upload(const int *values, int len);

// These two take arrays on the device.
int sum(const int *values, int len);
void reverse(int *values, int len);

#ifdef __cplusplus
}
#endif
