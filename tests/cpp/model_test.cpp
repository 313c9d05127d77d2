#include "rush/graph/model.h"

#include <gtest/gtest.h>

#include "rush/api/comparison.h"
#include "rush/api/copies.h"
#include "rush/api/factories.h"
#include "rush/api/reductions.h"

namespace rush {
namespace {

constexpr char kNetwork[] = RUSH_TEST_DATA "/network-v1.rush";

TEST(Model, RunsWithArgumentsAndDefaultsAndRecordsNoGradients) {
  for (const bool maps_weights : {false, true}) {
    const Model model = Model::load(kNetwork, {.maps_weights = maps_weights});
    const Tensor x = ones({3, 2});
    EXPECT_TRUE(equal(model.forward(x, 0).tensor(), full({3, 2}, 0.5)));
    EXPECT_TRUE(equal(model.forward(x).tensor(), model.call("forward", {x, 2}).tensor()));
    EXPECT_EQ(item(sum(model.forward(x, 1).tensor())).to_double(), 3.75);
    EXPECT_FALSE(model.forward(x).tensor().requires_grad());
  }
}

TEST(Model, GivesItsAttributesAndExtraFiles) {
  const Model model = Model::load(kNetwork);
  EXPECT_EQ(model.attribute("layer.weight").tensor().numel(), 4);
  EXPECT_EQ(model.attribute("labels").items()[1].string(), "high");
  EXPECT_EQ(model.extra_file("notes.txt"), "version 1");
}

TEST(Model, ThrowsForEveryMisuse) {
  const Model model = Model::load(kNetwork);
  EXPECT_THROW(Model::load("no such file"), Error);
  EXPECT_THROW(Model::from_bytes("not a model"), Error);
  EXPECT_THROW(model.forward("text"), Error);
  EXPECT_THROW(model.forward(ones({5})), Error);
  EXPECT_THROW(model.call("backward"), Error);
  EXPECT_THROW(model.attribute("layer.weight.size"), Error);
  EXPECT_THROW(model.attribute("scale").tensor(), Error);
  EXPECT_THROW(model.extra_file("absent"), Error);
}

}  // namespace
}  // namespace rush
