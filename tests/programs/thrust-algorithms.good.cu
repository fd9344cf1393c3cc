#include <iostream>
#include <thrust/device_vector.h>
#include <thrust/host_vector.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sort.h>

int main() {
    const int n = 3000;
    thrust::host_vector<int> numbers(n);
    for (int i = 0; i < n; i++) numbers[i] = i * 7919 % 1009;
    thrust::device_vector<int> values = numbers;

    thrust::sort(values.begin(), values.end());
    std::cout << "median " << values[n / 2] << "\n";
    std::cout << "sum " << thrust::reduce(values.begin(), values.end()) << "\n";

    thrust::device_vector<int> running(n);
    thrust::inclusive_scan(values.begin(), values.end(), running.begin());
    numbers = running;
    std::cout << "running " << numbers[100] << " " << numbers[n - 1] << std::endl;
}
