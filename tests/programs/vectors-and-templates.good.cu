#include <algorithm>
#include <iomanip>
#include <iostream>
#include <map>
#include <memory>
#include <numeric>
#include <sstream>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

void check(cudaError_t status) {
    if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

template <typename T> class DeviceArray {
  public:
    explicit DeviceArray(const std::vector<T> &values) : size_(values.size()) {
        check(cudaMalloc(&data_, size_ * sizeof(T)));
        check(cudaMemcpy(data_, values.data(), size_ * sizeof(T), cudaMemcpyHostToDevice));
    }
    DeviceArray(DeviceArray &&other) noexcept : data_(std::exchange(other.data_, nullptr)), size_(other.size_) {}
    DeviceArray(const DeviceArray &) = delete;
    ~DeviceArray() { cudaFree(data_); }
    T *data() { return data_; }
    int size() const { return size_; }
    std::vector<T> download() const {
        std::vector<T> values(size_);
        check(cudaMemcpy(values.data(), data_, size_ * sizeof(T), cudaMemcpyDeviceToHost));
        return values;
    }

  private:
    T *data_ = nullptr;
    size_t size_;
};

// It has padding, which is copied both ways and never written.
struct Item {
    char grade;
    double price;
};

struct Square {
    template <typename T> __device__ T operator()(T x) const { return x * x; }
};

struct Discount {
    double share;
    __device__ Item operator()(Item item) const {
        if (item.grade == 'b') item.price *= share;
        return item;
    }
};

template <typename T, typename F> __global__ void apply(T *values, int n, F f) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) values[i] = f(values[i]);
}

template <typename T, typename F> std::vector<T> mapped(const std::vector<T> &values, F f) {
    std::vector<DeviceArray<T>> arrays;
    arrays.emplace_back(values);
    arrays.emplace_back(values);
    apply<<<2, 64>>>(arrays[0].data(), arrays[0].size(), f);
    check(cudaGetLastError());
    if (arrays[1].download().size() != values.size()) throw std::logic_error("the spare copy has changed");
    return arrays[0].download();
}

int main() {
    std::vector<long> numbers(500);
    std::iota(numbers.begin(), numbers.end(), 1);
    auto squares = mapped(numbers, Square());
    std::cout << "sum of squares " << std::accumulate(squares.begin(), squares.end(), 0L) << "\n";

    std::vector<Item> items(9);
    for (int i = 0; i < 9; i++) {
        items[i].grade = 'a' + i % 3;
        items[i].price = 10 + i;
    }
    std::map<std::string, double> totals;
    for (const Item &item : mapped(items, Discount{0.5})) totals[std::string("grade ") + item.grade] += item.price;
    std::ostringstream text;
    for (const auto &total : totals) text << total.first << ": " << std::fixed << std::setprecision(2) << total.second << "\n";
    std::cout << text.str();

    float *raw;
    check(cudaMallocManaged(&raw, 32 * sizeof(float)));
    std::unique_ptr<float[], cudaError_t (*)(void *)> shared(raw, cudaFree);
    std::fill(raw, raw + 32, 1.5f);
    apply<<<1, 32>>>(shared.get(), 32, Square());
    check(cudaDeviceSynchronize());
    std::cout << *std::max_element(raw, raw + 32) << std::endl;
}
