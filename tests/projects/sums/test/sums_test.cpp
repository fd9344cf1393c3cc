#include <cuda_runtime.h>
#include <gtest/gtest.h>

#include "sums.h"

class Sums : public testing::Test {
  protected:
    static constexpr int LEN = 100;
    int *on_host = count_up(LEN);
    int *on_device = upload(on_host, LEN);

    ~Sums() override {
        cudaFree(on_device);
        free(on_host);
    }
};

TEST_F(Sums, OfAll) { EXPECT_EQ(sum(on_device, LEN), 5050); }

TEST_F(Sums, OfAFew) { EXPECT_EQ(sum(on_device, 3), 6); }

// It asserts too little to notice a bad index by itself.
TEST_F(Sums, CanBeReversed) {
    reverse(on_device, LEN);
    EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
}

TEST(Counting, NeedsNoDevice) {
    int *values = count_up(2);
    EXPECT_EQ(values[1], 2);
    free(values);
}

TEST(CountingDeathTest, ForksAChild) { EXPECT_DEATH(abort(), ""); }
