#include "rush/cuda/reduce.h"

namespace rush::cuda {
namespace {

template <int kOperands>
bool steps_by_quads(const Indexer<kOperands>& indexer, int64_t first_dim) {
  for (int64_t d = first_dim; d < indexer.dim_count; ++d) {
    if (indexer.dims[d].size.value > 1 && indexer.dims[d].strides[0] % kQuad != 0) return false;
  }
  return true;
}

}  // namespace

ReductionPlan::ReductionPlan(const Tensor& input, uint64_t dims, const Tensor& second_input) {
  const IntSpan sizes = input.sizes();
  const IntSpan strides = input.strides();
  const auto is_reduced = [dims](int64_t d) { return ((dims >> d) & 1U) != 0; };
  Dims places(input.dim(), 0);
  Dims order;  // Outermost in memory first.
  shape_.outputs = shape_.length = 1;
  for (int64_t d = input.dim() - 1; d >= 0; --d) {
    places[d] = shape_.outputs;
    (is_reduced(d) ? shape_.length : shape_.outputs) *= sizes[d];
    int64_t slot = 0;
    while (slot < order.size() && strides[order[slot]] > strides[d]) ++slot;
    order.insert(slot, d);
  }
  Layout kept;
  Layout reduced;
  Dims kept_places;
  for (const int64_t d : order) {
    Layout& part = is_reduced(d) ? reduced : kept;
    part.sizes.push_back(sizes[d]);
    part.strides.push_back(strides[d]);
    if (!is_reduced(d)) kept_places.push_back(places[d]);
  }
  shape_.kept = make_indexer<2>(kept.sizes, {kept.strides, kept_places});
  shape_.reduced = make_indexer<1>(reduced.sizes, {reduced.strides});
  shape_.inputs[0] = input.data();
  shape_.inputs[1] = to_read(second_input);

  const auto& across = shape_.kept.dims[0];
  const auto& along = shape_.reduced.dims[0];
  shape_.takes_quads = along.strides[0] == 1 && along.size.value % kQuad == 0 && steps_by_quads(shape_.reduced, 1) &&
                       steps_by_quads(shape_.kept, 0) && are_quad_aligned({input, second_input});
  divide_work(across.strides[0] < along.strides[0] ? across.size.value : 1);
}

ReductionPlan::ReductionPlan(int64_t outputs, int64_t length) {
  shape_.kept = make_indexer<2>({outputs}, {{0}, {1}});
  shape_.outputs = outputs;
  shape_.length = length;
  divide_work(1);
}

void ReductionPlan::divide_work(int64_t adjacent_outputs) {
  TeamPlan plan(shape_.outputs, shape_.length, adjacent_outputs, kReductionThreads);
  shape_.part_length = plan.split(shape_.length);
  shape_.teams = plan.teams;
  launch_ = plan.shape;
}

LaunchShape ReductionPlan::turn_to_merging(ReductionShape& shape) const {
  const TeamPlan plan(shape.outputs, launch_.grid.y, 1, kReductionThreads);
  shape.length = shape.part_length = launch_.grid.y;
  shape.teams = plan.teams;
  shape.merges_states = true;
  return plan.shape;
}

}  // namespace rush::cuda
