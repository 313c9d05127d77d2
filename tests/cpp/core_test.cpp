#include <gtest/gtest.h>
#include <rush/rush.h>

#include <thread>

namespace rush {
namespace {

ErrorKind kind_of_error(void (*action)()) {
  try {
    action();
  } catch (const Error& error) {
    return error.kind();
  }
  throw std::logic_error("nothing was thrown");
}

TEST(SmallVector, KeepsItsItemsWhenItOutgrowsItsInlineRoom) {
  const Tensor tensor = ones({1});
  {
    TensorList list;
    for (int i = 0; i < 100; ++i) list.insert(0, tensor);
    list.erase(3);
    const TensorList moved = std::move(list);
    EXPECT_EQ(tensor.impl()->use_count(), 100U);
    EXPECT_TRUE(moved.back().is_same(tensor));
  }
  EXPECT_EQ(tensor.impl()->use_count(), 1U);
}

TEST(Layout, AViewExistsOnlyIfStridesCanExpressIt) {
  const Layout columns{{4, 6}, {12, 1}};
  EXPECT_TRUE(columns.try_view({2, 2, 3, 2}).value_or(Layout()).strides == Dims({24, 12, 2, 1}));
  EXPECT_FALSE(columns.try_view({24}));
}

TEST(Tensor, BadArgumentsThrow) {
  EXPECT_EQ(kind_of_error([] { sum(ones({2}), {3}); }), ErrorKind::Index);
  EXPECT_EQ(kind_of_error([] { ones({2}) + Tensor(); }), ErrorKind::Runtime);
  EXPECT_EQ(kind_of_error([] { empty({int64_t{1} << 40, int64_t{1} << 40}); }), ErrorKind::Runtime);
  EXPECT_EQ(kind_of_error([] { empty({int64_t{1} << 58}); }), ErrorKind::OutOfMemory);
}

TEST(Tensor, MayBeFreedOnAnotherThread) {
  Tensor made;
  std::thread([&] { made = full({3}, 2.5); }).join();
  EXPECT_EQ(item(sum(made)).to_double(), 7.5);
}

TEST(Autograd, FollowsAWriteThroughAView) {
  const Tensor x = set_requires_grad(ones({2, 2}));
  const Tensor y = x * 2;
  mul_(select(y, 1, 0), Scalar(5));
  const Tensor gradient = grad({sum(y)}, {x})[0];
  EXPECT_EQ(gradient.data<float>()[0], 10);
  EXPECT_EQ(gradient.data<float>()[1], 2);
}

}  // namespace
}  // namespace rush
