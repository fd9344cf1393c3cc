#include <stdlib.h>

#include "sums.h"

int *count_up(int len) {
    int *values = malloc(len * sizeof *values);
    for (int i = 0; i < len; i++) values[i] = i + 1;
    return values;
}
