// CUDA graphs, and the random numbers of kernels, which must stay fresh in a graph.
#include "rush/cuda/graph.h"

#include "rush/cuda/device/fills.h"
#include "rush/cuda/driver.h"
#include "rush/cuda/launch.h"

namespace rush::cuda {
namespace {

constinit std::atomic<Graph*> being_captured = nullptr;

}  // namespace

bool is_capturing() {
  if (being_captured.load(std::memory_order_relaxed) == nullptr || current_stream() == nullptr) return false;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  expect_success(driver.cuStreamIsCapturing(current_stream(), &status));
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

bool Graph::is_any_being_captured() { return being_captured != nullptr; }

void Graph::add_generator(Generator& generator) {
  check(pool_ == 0, "a generator must be registered with a CUDA graph before its capture");
  for (const Draws& draws : draws_) {
    if (draws.generator == &generator) return;
  }
  draws_.push_back({&generator});
}

void Graph::begin_capture(PoolId pool) {
  check(pool_ == 0, "This CUDAGraph instance already owns a captured graph. Call reset() before capturing another");
  device_ = checked_device(-1);
  stream_ = current_stream();
  check(stream_ != nullptr, "CUDA graphs must be captured on a non-default stream");
  const DeviceScope scope(device_);
  add_generator(default_generator(current_device()));
  generator_states_ = StorageImpl::create(static_cast<int64_t>(draws_.size() * 2 * sizeof(uint64_t)), current_device());
  Graph* none = nullptr;
  check(being_captured.compare_exchange_strong(none, this), "another CUDA graph is being captured");
  // The relaxed mode lets the allocator ask the driver for memory, and lets kernels be loaded.
  const CUresult result = driver.cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_RELAXED);
  if (result != CUDA_SUCCESS) being_captured = nullptr;
  expect_success(result);
  pool_ = pool != 0 ? pool : new_pool();
  retain_pool(device_, pool_);
  set_capture_pool(device_, pool_);
}

int Graph::stop_capture() noexcept {
  CUgraph graph = nullptr;
  CUresult result = driver.cuStreamEndCapture(stream_, &graph);
  set_capture_pool(device_, 0);
  being_captured = nullptr;
  if (result == CUDA_SUCCESS) result = driver.cuGraphInstantiateWithFlags(&executable_, graph, 0);
  if (graph != nullptr) driver.cuGraphDestroy(graph);
  return result;
}

void Graph::end_capture() {
  check(being_captured == this, "capture_end() was called without capture_begin()");
  const DeviceScope scope(device_);
  expect_success(static_cast<CUresult>(stop_capture()));
}

void Graph::replay() {
  check(executable_ != nullptr, "Called CUDAGraph::replay without a preceding successful capture.");
  const DeviceScope scope(device_);
  check(!is_capturing(), "a CUDA graph cannot be replayed while another is being captured");
  auto* state = reinterpret_cast<uint64_t*>(generator_states_->write());
  for (const Draws& draws : draws_) {
    if (draws.steps > 0) {
      const Generator::Steps taken = draws.generator->take_steps(draws.steps);
      record_stream(device_, generator_states_->read(), current_stream());
      launch({"fills.cuh", "store_pair"}, {}, PairArguments{state, taken.seed, taken.first});
    }
    state += 2;
  }
  expect_success(driver.cuGraphLaunch(executable_, current_stream()));
}

void Graph::reset() noexcept {
  if (is_in_forked_child()) return;
  if (being_captured == this) stop_capture();
  if (executable_ != nullptr) driver.cuGraphExecDestroy(std::exchange(executable_, nullptr));
  if (pool_ != 0) release_pool(device_, std::exchange(pool_, 0));
  draws_.clear();
  generator_states_ = {};
}

Philox draw_philox(Generator* generator, uint64_t steps) {
  if (generator == nullptr) generator = &default_generator(current_device());
  check(generator->device().type == DeviceType::CUDA, "Expected a 'cuda' device type for generator but found '{}'",
        device_type_name(generator->device().type));
  if (!is_capturing()) {
    const Generator::Steps taken = generator->take_steps(steps);
    return {taken.seed, taken.first, nullptr};
  }
  Graph& graph = *being_captured;
  const auto* state = reinterpret_cast<const uint64_t*>(graph.generator_states_->read());
  for (Graph::Draws& draws : graph.draws_) {
    if (draws.generator == generator) return {0, std::exchange(draws.steps, draws.steps + steps), state};
    state += 2;
  }
  fail("a generator that a CUDA graph draws from must be given to its register_generator_state() before the capture");
}

}  // namespace rush::cuda
